#include <algorithm>

#include "base/digest.h"
#include "model/previews.h"
#include "server/e2b/envd/envd.h"
#include "server/e2b/settings.h"
#include "server/preview/port_proxy.h"

namespace airlock::server::e2b {
namespace {

constexpr std::string_view kTrafficHeader = "E2B-Traffic-Access-Token";
constexpr std::string_view kAccessHeader = "X-Access-Token";
constexpr int64_t kAutoResumeSeconds = 300;

std::vector<Route> make_routes(Adapter& adapter) {
  const auto to = [&adapter](Handler* handler) { return std::bind_front(handler, std::ref(adapter)); };
  using Kind = AuditKind;
  // The other routes that change something have their work write the record.
  const auto recorded = [&](Handler* handler, Audited audited) {
    return with_record(adapter.service.audit(), std::move(audited), to(handler));
  };
  const std::vector<std::string> filters{"metadata", "state", "template", "startedAfter",
                                         "order",    "limit", "nextToken"};
  return {
      {"POST", "/sandboxes", kUse, to(create_sandbox)},
      {"POST", "/v2/sandboxes", kUse, to(create_sandbox)},
      {"GET", "/sandboxes", kRead, to(list_sandboxes), filters},
      {"GET", "/v2/sandboxes", kRead, to(list_sandboxes), filters},
      {"GET", "/sandboxes/{id}", kRead, to(get_sandbox)},
      {"DELETE", "/sandboxes/{id}", kUse, to(kill_sandbox)},
      {"POST", "/sandboxes/{id}/connect", kUse, recorded(connect_sandbox, {Kind::sandbox, "connect"})},
      {"POST", "/v2/sandboxes/{id}/connect", kUse, recorded(connect_sandbox, {Kind::sandbox, "connect"})},
      {"POST", "/sandboxes/{id}/resume", kUse, recorded(connect_sandbox, {Kind::sandbox, "connect"})},
      {"POST", "/sandboxes/{id}/pause", kUse, recorded(pause_sandbox, {Kind::sandbox, "suspend"})},
      {"POST", "/sandboxes/{id}/timeout", kUse, recorded(set_timeout, {Kind::sandbox, "update"})},
      {"POST", "/sandboxes/{id}/refreshes", kUse,
       recorded(refresh_sandbox, {Kind::sandbox, "update", kFoldsRepeats})},
      {"POST", "/sandboxes/{id}/fork", kUse, recorded(fork_sandbox, {Kind::sandbox, "fork"})},
      {"GET", "/sandboxes/{id}/metrics", kRead, to(get_metrics), {"start", "end"}},
      {"PUT", "/sandboxes/{id}/network", kUse, to(update_network)},
      {"PUT", "/sandboxes/{id}/paused-retention", kUse,
       recorded(set_paused_retention, {Kind::sandbox, "update"})},
      {"GET", "/sandboxes/{id}/logs", kRead, to(get_logs), {"start", "limit"}},
      {"GET",
       "/v2/sandboxes/{id}/logs",
       kRead,
       to(get_logs),
       {"cursor", "limit", "direction", "level", "search"}},
      {"POST", "/sandboxes/{id}/snapshots", kUse, recorded(create_snapshot, {Kind::snapshot, "create"})},
      {"GET", "/snapshots", kRead, to(list_snapshots), {"sandboxID", "name", "limit", "nextToken"}},
      {"POST", "/v3/templates", kUse, recorded(request_build, {Kind::template_, "request_build"})},
      {"GET", "/templates/aliases/{template}", kRead, to(find_alias)},
      {"POST", "/templates/tags", kUse, to(assign_tags)},
      {"DELETE", "/templates/tags", kUse, to(remove_tags)},
      // Its address is its own token.
      {"PUT", "/templates/uploads/{token}", kNoKey, recorded(receive_upload, {Kind::template_, "upload"})},
      {"GET", "/templates/{template}/files/{hash}", kUse, to(locate_upload)},
      {"POST", "/v2/templates/{template}/builds/{build}", kUse,
       recorded(start_build, {Kind::template_, "start_build"})},
      {"GET",
       "/templates/{template}/builds/{build}/status",
       kRead,
       recorded(get_build_status, {Kind::template_, "read_build_log", kFoldsRepeats}),
       {"logsOffset", "limit"}},
      {"GET", "/templates/{template}/tags", kRead, to(list_tags)},
      {"GET", "/templates", kRead, to(list_templates), {"teamID"}},
      {"GET", "/v2/templates", kRead, to(list_templates), {"teamID", "limit", "nextToken"}},
      {"GET", "/templates/{template}", kRead, to(get_template), {"limit", "nextToken"}},
      {"GET", "/v2/templates/{template}", kRead, to(get_template)},
      {"GET",
       "/templates/{template}/builds",
       kRead,
       to(list_builds),
       {"statuses", "tags", "limit", "nextToken"}},
      {"DELETE", "/templates/{template}", kUse, to(remove_template)},
      {"POST", "/volumes", kUse, recorded(create_volume, {Kind::volume, "create"})},
      {"GET", "/volumes", kRead, to(list_volumes)},
      {"GET", "/volumes/{volume}", kRead, to(get_volume)},
      {"DELETE", "/volumes/{volume}", kUse, recorded(remove_volume, {Kind::volume, "remove"})},
      {"POST", "/secrets", kAdmin, to(create_secret)},
      {"GET", "/secrets", kRead, to(list_secrets), {"limit", "nextToken"}},
      {"GET", "/secrets/{secret}", kRead, to(get_secret)},
      {"POST", "/secrets/{secret}", kAdmin, to(update_secret)},
      {"DELETE", "/secrets/{secret}", kAdmin, to(remove_secret)}};
}

bool is_control_path(std::string_view path) {
  constexpr auto kFirstNames = std::to_array<std::string_view>(
      {"sandboxes", "v2", "v3", "snapshots", "templates", "secrets", "volumes", "volumecontent"});
  return path.starts_with('/') && std::ranges::count(kFirstNames, cut(path.substr(1), '/').before) > 0;
}

bool presents(const http::Head& request, std::string_view header, const std::string& token) {
  const auto given = request.headers.get(header);
  return given && digests_match(*given, token);
}

// A preview that its owner has made private is so by every route.
bool is_public(const SandboxRecord& record, uint16_t port) {
  const auto preview = find_preview(record, port);
  return record.e2b->public_ports && (!preview || preview->public_);
}

// The SDKs tell these two apart by their words.
Task<> reply_unavailable(Exchange& exchange, const std::string& sandbox, std::string_view message) {
  co_await exchange.reply(502, json::object{{"sandboxId", sandbox}, {"message", message}, {"code", 502}});
}
constexpr std::string_view kGone = "The sandbox was not found";
constexpr std::string_view kClosed = "The sandbox is running but port is not open";

Task<> forward(Exchange& exchange, service::Sandbox& sandbox, uint16_t port, std::string scheme) {
  http::Head request = as_forwarded(exchange.request());
  for (const std::string_view own : {kTrafficHeader, {"E2b-Sandbox-Id"}, {"E2b-Sandbox-Port"}})
    request.headers.remove(own);
  request.headers.set("X-Forwarded-Proto", scheme);
  if (auto host = sandbox.record().e2b->request_host) {
    replace_all(*host, "${PORT}", std::to_string(port));
    request.headers.set("Host", *host);
  }
  if (port == kInterpreterPort) {
    // Its kernels were started before this sandbox had variables of its own.
    request.headers.set("X-Airlock-Environment", to_base64(encode(environment_of(sandbox))));
    request.headers.remove(kAccessHeader);
  }
  co_await proxy_to_port(exchange, sandbox, port, request);
}

}  // namespace

Adapter::Adapter(service::Service& served, PreviewBase base, Executor executor)
    : service(served),
      previews(std::move(base)),
      builds(served, std::move(executor)),
      routes_(make_routes(*this)) {}

Adapter::Destination Adapter::destination_of(const http::Head& request) const {
  const std::string_view path = cut(request.target, '?').before;
  auto target = previews.target_of(request);
  if (const auto id = request.headers.get("E2b-Sandbox-Id"); id && !target) {
    const auto port =
        parse_integer<uint16_t>(request.headers.get("E2b-Sandbox-Port").value_or("")).value_or(kEnvdPort);
    // Older SDKs send these headers to the control plane too.
    if (port != kEnvdPort || !is_control_path(path)) target = {std::string(*id), port};
  }
  if (target || path == "/files") return {.sandbox = target, .is_signed_url = !target};
  return {.is_control =
              is_control_path(path) || (!path.starts_with("/v1/") && request.headers.get("X-API-Key"))};
}

void Adapter::authenticate(Exchange& exchange) const {
  const auto key = exchange.request().headers.get("X-API-Key");
  if (!key) fail(Code::unauthorized, "send an API key as X-API-KEY; airlock env e2b makes one");
  const Actor holder = service.keys().find_holder(*key);
  exchange.admit(holder, {holder.name});
}

Task<bool> Adapter::handle(Exchange& exchange) {
  const http::Head& request = exchange.request();
  const auto [target, is_signed_url, is_control] = destination_of(request);
  if (previews.target_of(request)) {
    // A preview that its owner has opened keeps its own rules.
    const Handle sandbox = co_await service.sandboxes().find_by_id(target->sandbox);
    const bool is_ours = sandbox ? sandbox->record().e2b && !find_preview(sandbox->record(), target->port)
                                 : target->port == kEnvdPort;
    if (!is_ours) co_return false;
  }
  const bool for_sandbox = target || is_signed_url;
  if (!for_sandbox && !is_control) co_return false;

  const auto error =
      co_await attempt(for_sandbox ? serve_sandbox(exchange, target) : serve_control(exchange));
  if (error && exchange.will_be_retried(*error)) throw Error(*error);
  if (error) exchange.note_error(*error);
  // A stream that breaks off is how the SDKs learn that a sandbox has gone.
  if (!error || exchange.status() != 0) co_return true;
  const Handle sandbox = target ? service.sandboxes().find_loaded(target->sandbox) : nullptr;
  const bool has_gone = !sandbox || sandbox->record().state != SandboxState::running;
  if (for_sandbox && error->code() != Code::unauthorized && error->code() != Code::forbidden &&
      http_status_of(error->code()) != 503 && target && (has_gone || error->code() == Code::port_closed)) {
    co_await reply_unavailable(exchange, target->sandbox, has_gone ? kGone : kClosed);
  } else if (for_sandbox && is_rpc(request)) {
    co_await reply_rpc_error(exchange, *error);
  } else {
    const int status = error->code() == Code::user_not_found ? 401 : http_status_of(error->code());
    co_await exchange.reply(status, json::object{{"code", status}, {"message", error->what()}});
  }
  co_return true;
}

Task<> Adapter::serve_control(Exchange& exchange) {
  const http::Head& request = exchange.request();
  // At E2B these calls share one live filesystem with the volume's sandboxes.
  if (request.target.starts_with("/volumecontent/"))
    unsupported(
        "reading or writing a volume's files through E2B's API: mount the volume in a sandbox, or use "
        "airlock cp");
  const auto error = co_await attempt(dispatch(routes_, exchange, [&] { authenticate(exchange); }));
  if (!error) co_return;
  // To the SDKs, 404 would mean that a thing does not exist.
  if (error->code() == Code::route_not_found || error->code() == Code::method_not_allowed)
    unsupported(
        fmt::format("the route {} {}", printable(request.method), quote(cut(request.target, '?').before)));
  throw Error(*error);
}

Task<> Adapter::serve_sandbox(Exchange& exchange, std::optional<PreviewBase::Target> target) {
  const http::Head& request = exchange.request();
  const uint16_t port = target ? target->port : kEnvdPort;
  const std::string_view path = cut(request.target, '?').before;
  exchange.route = port == kEnvdPort ? "envd" : "port";
  const bool is_signed =
      port == kEnvdPort && path == "/files" && (!target || !request.headers.get(kAccessHeader));
  const Handle sandbox = co_await (is_signed ? find_signer(exchange, service, target ? target->sandbox : "")
                                             : service.sandboxes().find_by_id(target->sandbox));
  if (!sandbox || !sandbox->record().e2b) fail(Code::sandbox_not_found, "{}", kGone);

  const E2bSettings settings = *sandbox->record().e2b;
  const bool tokens_hold = !are_tokens_revoked(*this, settings);
  const bool has_access =
      tokens_hold && (is_signed || presents(request, kAccessHeader, settings.access_token));
  const bool has_traffic_token = tokens_hold && presents(request, kTrafficHeader, settings.traffic_token);
  const bool is_health = port == kEnvdPort && path == "/health";
  if (port == kEnvdPort) {
    // That answer needs nothing of the guest.
    if (!has_access && !is_health)
      fail(Code::unauthorized,
           "send the sandbox's access token as {}; connecting to it gives the current one", kAccessHeader);
  } else if (!has_traffic_token &&
             !(port == kInterpreterPort ? has_access : is_public(sandbox->record(), port))) {
    fail(Code::forbidden, "this port needs the sandbox's traffic token, as {}", kTrafficHeader);
  }

  exchange.path_parameters["id"] = sandbox->record().id;
  if (has_access || has_traffic_token) {
    exchange.admit({sandbox->record().project, "e2b-token", Role::use}, settings.told_keys);
  } else if (!is_health) {
    exchange.admit_visitor(sandbox->record().project);
  }

  co_await wait_until_stable(*sandbox);
  const SandboxRecord& record = sandbox->record();
  if (record.state != SandboxState::running) {
    if (!is_alive(record) || !settings.auto_resume || needs_cold_boot(record) || (is_health && !has_access))
      fail(Code::sandbox_not_found, "{}", kGone);
    co_await wake(exchange.caller, *sandbox, std::max(record.lifetime.ttl_ms / 1000, kAutoResumeSeconds));
  }
  if (is_health) co_return co_await exchange.reply_no_content();
  exchange.call_record.logs = {record.id};
  if (port != kEnvdPort) {
    co_await record_port_visit(exchange, service.audit(), record.id, port);
    co_return co_await forward(exchange, *sandbox, port, previews.scheme());
  }
  EnvdRequest envd{exchange, *sandbox};
  co_await serve_envd(envd, service.audit());
}

Task<> reply_with_page(Exchange& exchange, std::vector<std::pair<std::string, json::object>> items,
                       PageOrder order) {
  const auto after = exchange.parameter("nextToken");
  const size_t limit = exchange.number("limit", 100, 1, 100);
  std::erase_if(items, [&](const auto& item) {
    return after && (order == PageOrder::descending ? item.first >= *after : item.first <= *after);
  });
  std::ranges::sort(items, [&](const auto& a, const auto& b) {
    return order == PageOrder::descending ? a.first > b.first : a.first < b.first;
  });
  if (items.size() > limit) exchange.reply_headers.add("X-Next-Token", items[limit - 1].first);
  json::array page;
  for (auto& item : std::span(items).first(std::min(limit, items.size())))
    page.push_back(std::move(item.second));
  co_await exchange.reply(200, page);
}

}  // namespace airlock::server::e2b
