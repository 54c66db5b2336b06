// Making, copying, listing and describing sandboxes, and their network.
#include <algorithm>

#include "base/os/process.h"
#include "base/random.h"
#include "base/units.h"
#include "net/url.h"
#include "server/e2b/handlers.h"
#include "server/e2b/network.h"
#include "server/e2b/settings.h"
#include "server/e2b/templates/template_names.h"

namespace airlock::server::e2b {
namespace {

constexpr size_t kMaxForks = 100;
// So that no child is ended while the others are still being made.
constexpr int64_t kShortestForkSeconds = 60;
constexpr std::string_view kInterpreterTemplate = "code-interpreter-v1";

struct AutoResume {
  bool enabled = false;
};
BOOST_DESCRIBE_STRUCT(AutoResume, (), (enabled))

struct VolumeMountBody {
  std::string name;
  std::string path;
};
BOOST_DESCRIBE_STRUCT(VolumeMountBody, (), (name, path))

struct NewSandbox {
  std::string templateID = kBaseTemplate;
  std::optional<int64_t> timeout;
  std::optional<uint32_t> cpuCount;
  std::optional<uint64_t> memoryMB;
  std::optional<StringMap> metadata, envVars;
  std::optional<bool> autoPause, autoPauseMemory, allow_internet_access;
  std::optional<bool> secure;  // It always is.
  std::optional<AutoResume> autoResume;
  std::optional<NetworkBody> network;
  json::value mcp;  // The SDK itself starts that server, and fails if the template has none.
  json::value iam;
  std::optional<std::vector<VolumeMountBody>> volumeMounts;
  std::optional<int64_t> pausedRetentionSeconds;
};
BOOST_DESCRIBE_STRUCT(NewSandbox, (),
                      (templateID, timeout, cpuCount, memoryMB, metadata, envVars, autoPause, autoPauseMemory,
                       allow_internet_access, secure, autoResume, network, mcp, iam, volumeMounts,
                       pausedRetentionSeconds))

struct ForkRequest {
  std::optional<int64_t> timeout;
  size_t count = 1;
};
BOOST_DESCRIBE_STRUCT(ForkRequest, (), (timeout, count))

Task<service::Grant> grant_of(service::Service& service, const Actor& actor, const NetworkBody& body) {
  auto header_rules = header_rules_of(body);
  for (auto& rule : header_rules) {
    // E2B keeps its secrets' names in lower case.
    for (auto& part : rule.parts) {
      if (!part.secret.empty() && !co_await service.secrets().find(actor.project, part.secret))
        part.secret = to_lower(part.secret);
    }
  }
  const auto is_possible = [&](const auto& rule) {
    return service.policies().is_possible(actor.project, rule);
  };
  const policy::Spec spec = co_await offload([&] { return policy_of(body, is_possible); });
  co_return co_await service.policies().resolve(actor, spec, header_rules);
}

void note_network(E2bSettings& settings, const NetworkBody& body) {
  settings.internet = body.allow_internet_access;
  settings.allow_out = body.allowOut.value_or(std::vector<std::string>());
  settings.deny_out = body.denyOut.value_or(std::vector<std::string>());
}

E2bSettings settings_of(const NewSandbox& body, const NetworkBody& network) {
  if (!asks_for_nothing(body.iam)) unsupported("iam");
  E2bSettings settings{.template_id = without_default_tag(body.templateID),
                       .public_ports = network.allowPublicTraffic.value_or(true),
                       .auto_resume = body.autoResume && body.autoResume->enabled,
                       .auto_pause_keeps_memory = body.autoPauseMemory.value_or(true),
                       .request_host = network.maskRequestHost,
                       .paused_retention_seconds = valid_retention(body.pausedRetentionSeconds)};
  if (settings.auto_resume && !settings.auto_pause_keeps_memory)
    fail(Code::invalid_request, "a sandbox that pauses without its memory cannot resume by itself");
  if (settings.request_host &&
      (!is_word(*settings.request_host, ".-_:${}[]") || settings.request_host->size() > 255))
    fail(Code::invalid_request, "maskRequestHost must be a host, with or without a port");
  note_network(settings, network);
  return settings;
}

json::object summary_of(const SandboxRecord& record) {
  // Here a sandbox may have no deadline.
  const int64_t end =
      record.lifetime.deadline.value_or(record.created_at + Duration(std::chrono::days(3650)).count());
  const auto expiry = record.retained_until();
  std::vector<VolumeMountBody> mounts;
  for (const auto& mount : api::views_of(record.volumes)) mounts.push_back({mount.name, mount.path});
  return {{"templateID", template_id_of(record)},
          {"alias", record.template_name},
          {"sandboxID", record.id},
          {"clientID", "airlock"},
          {"envdVersion", kEnvdVersion},
          {"startedAt", format_time(record.created_at)},
          {"endAt", format_time(end)},
          {"cpuCount", record.cpus},
          {"memoryMB", record.memory_mib},
          {"diskSizeMB", record.disk_mib},
          {"state", record.state == SandboxState::running ? "running" : "paused"},
          {"metadata", to_json(record.labels)},
          {"volumeMounts", to_json(mounts)},
          {"pausedRetentionSeconds", record.e2b ? to_json(record.e2b->paused_retention_seconds) : nullptr},
          {"expiresAt", expiry ? json::value(format_time(*expiry)) : nullptr}};
}

// The SDKs escape each key and value once more than a query needs.
StringMap labels_wanted(std::string_view filter) {
  StringMap labels;
  // A filter that a client has escaped less is taken as it is.
  std::string text(filter);
  if (!percent_decode(text)) replace_all(text, "%", "%25");
  for (const auto& [key, value] : parse_query(text))
    labels[percent_decode(key).value_or(key)] = percent_decode(value).value_or(value);
  return labels;
}

}  // namespace

Task<> create_sandbox(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<NewSandbox>(exchange);
  const std::string& project = exchange.caller.project;
  const int64_t seconds = valid_timeout(body.timeout.value_or(default_timeout(exchange)));
  NetworkBody network = body.network.value_or(NetworkBody());
  if (body.allow_internet_access) network.allow_internet_access = body.allow_internet_access;
  const E2bSettings settings = settings_of(body, network);
  const service::Grant grant = co_await grant_of(adapter.service, exchange.caller, network);

  service::CreateSpec spec{.source = settings.template_id,
                           .overrides = {.labels = body.metadata.value_or(StringMap()),
                                         .lifetime = starting_lifetime(),
                                         .env = body.envVars.value_or(StringMap())},
                           .cpus = body.cpuCount,
                           .memory_mib = body.memoryMB};
  spec.overrides.lifetime.on_deadline = body.autoPause == true ? Expiry::suspend : Expiry::remove;
  for (const auto& [name, path] : body.volumeMounts.value_or(std::vector<VolumeMountBody>()))
    spec.volumes.push_back({name, path});
  spec.overrides.grant = grant;
  spec.overrides.e2b = with_new_tokens(settings, exchange.caller);
  if (const auto snapshots = co_await find_snapshots(adapter, project, spec.source); !snapshots.empty()) {
    spec.source = snapshots.back().id;
    spec.cold = is_without_memory(snapshots.back());
  }

  spec.draft = co_await find_build(adapter, project, spec.source);
  if (spec.source == kInterpreterTemplate &&
      !co_await adapter.service.templates().find(project, spec.source)) {
    fail(Code::template_not_found,
         "the template {0} has not been built yet: airlock template build -t {0} --allow @pip "
         "--ready-port {1} {2}",
         kInterpreterTemplate, kInterpreterPort,
         (own_executable().parent_path() / "templates/code-interpreter").native());
  }

  std::optional<Idempotency> idempotency;
  if (const auto key = exchange.request().headers.get("Idempotency-Key"))
    idempotency = {std::string(*key), "e2b " + encode(body)};
  const Handle sandbox = co_await adapter.service.launcher().create(exchange.caller, spec, idempotency);
  co_await start_timeout(*sandbox, seconds);
  // A retry may come with another key.
  co_await hand_out_tokens(adapter, *sandbox, exchange.caller);
  co_await exchange.reply(201, connection_view(adapter, sandbox->record()));
}

Task<> fork_sandbox(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<ForkRequest>(exchange);
  const int64_t seconds = valid_timeout(body.timeout.value_or(kDefaultSeconds));
  if (body.count < 1 || body.count > kMaxForks)
    fail(Code::invalid_request, "a fork makes from 1 to {} sandboxes", kMaxForks);
  const Handle parent = co_await find_running(adapter, exchange);
  const E2bSettings settings = parent->record().e2b.value_or(adopted_settings(parent->record()));
  std::vector<service::SandboxOverrides> overrides(body.count, {.lifetime = starting_lifetime()});
  for (auto& each : overrides) {
    each.e2b = with_new_tokens(settings, exchange.caller);
    // A child that goes to another host keeps this, and the others get theirs once they run.
    each.lifetime.ttl_ms = std::max(seconds, kShortestForkSeconds) * 1000;
  }
  json::array results;
  json::array children;
  for (const auto& result : co_await adapter.service.launcher().fork(exchange.caller, parent, overrides)) {
    const auto* child = std::get_if<Handle>(&result);
    if (child != nullptr) children.emplace_back((*child)->record().id);
    const auto error = child == nullptr       ? std::get<Error>(result)
                       : (*child)->is_owned() ? co_await attempt(start_timeout(**child, seconds))
                                              : std::nullopt;
    results.push_back(
        error ? json::object{{"error", {{"code", http_status_of(error->code())}, {"message", error->what()}}}}
              : json::object{{"sandbox", connection_view(adapter, (*child)->record())}});
  }
  exchange.call_record.detail["children"] = children;
  co_await exchange.reply(201, results);
}

Task<> list_sandboxes(Adapter& adapter, Exchange& exchange) {
  const StringMap labels = labels_wanted(exchange.parameter("metadata").value_or(""));
  std::vector<std::string> states;
  for (const auto& [name, list] : exchange.query) {
    for (const auto state : split(name == "state" ? list : std::string_view(), ',')) {
      if (!state.empty() && state != "running" && state != "paused")
        fail(Code::invalid_request, "{} is not a state", quote(state));
      if (!state.empty()) states.emplace_back(state);
    }
  }
  if (!exchange.request().target.starts_with("/v2/")) states = {"running"};
  const auto source = exchange.parameter("template");
  const auto after = exchange.parameter("startedAfter");
  const int64_t earliest = after ? parse_time(*after) : 0;
  const std::string order = exchange.parameter("order").value_or("desc");
  if (order != "asc" && order != "desc") fail(Code::invalid_request, "'order' must be asc or desc");

  std::vector<std::pair<std::string, json::object>> items;
  const auto listed = co_await adapter.service.sandboxes().list_all(
      exchange.caller.project,
      {.skip_suspended = !states.empty() && std::ranges::count(states, "paused") == 0});
  for (const auto& [sandbox, cursor] : listed.items) {
    const SandboxRecord& record = sandbox->record();
    const char* state = record.state == SandboxState::running ? "running" : "paused";
    if (is_alive(record) && record.created_at >= earliest &&
        (states.empty() || std::ranges::count(states, state) > 0) &&
        std::ranges::includes(record.labels, labels) &&
        (!source || without_default_tag(*source) == template_id_of(record)))
      items.emplace_back(position_of(record.created_at, record.id), summary_of(record));
  }
  co_await reply_with_page(exchange, std::move(items),
                           order == "desc" ? PageOrder::descending : PageOrder::ascending);
}

Task<> get_sandbox(Adapter& adapter, Exchange& exchange) {
  const Handle sandbox = co_await find_sandbox(adapter, exchange);
  const bool may_enter = exchange.caller.role >= Role::use;
  if (may_enter) co_await hand_out_tokens(adapter, *sandbox, exchange.caller);
  const SandboxRecord& record = sandbox->record();
  json::object view = summary_of(record);
  view["domain"] = adapter.previews.domain();
  if (const auto& settings = record.e2b) {
    // Not the header rules, whose values may be keys.
    json::object network{{"allowOut", to_json(settings->allow_out)},
                         {"denyOut", to_json(settings->deny_out)},
                         {"allowPublicTraffic", settings->public_ports}};
    if (settings->request_host) network["maskRequestHost"] = *settings->request_host;
    const bool pauses = record.lifetime.on_deadline == Expiry::suspend;
    if (may_enter) view["envdAccessToken"] = settings->access_token;
    view.insert(
        {{"allowInternetAccess", to_json(settings->internet)},
         {"network", std::move(network)},
         {"lifecycle", {{"autoResume", settings->auto_resume}, {"onTimeout", pauses ? "pause" : "kill"}}}});
    if (record.state != SandboxState::running)
      view["pauseMode"] = needs_cold_boot(record) ? "filesystem" : "full";
  }
  co_await exchange.reply(200, view);
}

Task<> update_network(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await exchange.read_json<NetworkBody>();
  if (body.allowPublicTraffic || body.maskRequestHost)
    unsupported("a change to allowPublicTraffic or maskRequestHost");
  // Without waiting for a pause or a snapshot that is under way.
  const Handle sandbox =
      co_await adapter.service.sandboxes().find(exchange.caller.project, exchange.path_parameters.at("id"));
  if (!is_alive(sandbox->record()))
    fail(Code::sandbox_not_found, "sandbox {} is {}", sandbox->record().id, name_of(sandbox->record().state));
  // Its client can neither see these nor put them back.
  if (const auto& record = sandbox->record();
      !record.e2b || !record.bindings.empty() || !record.policy.ask.empty())
    fail(Code::wrong_state,
         "this sandbox's policy was not made through E2B's API: change it with airlock policy set");
  auto grant = co_await grant_of(adapter.service, exchange.caller, body);
  co_await sandbox->change_policy(exchange.caller, std::move(grant), service::Sandbox::Change::replace);
  co_await sandbox->change_client_settings([&](service::ClientSettings& settings) {
    if (settings.e2b) note_network(*settings.e2b, body);
  });
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::e2b
