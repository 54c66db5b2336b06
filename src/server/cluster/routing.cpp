#include "server/cluster/routing.h"

#include <set>

#include "api/common.h"
#include "server/cluster/forwarding.h"

namespace airlock::server {
namespace {

// A longer body is passed on as it comes.
constexpr uint64_t kLongestKeptBody = 64 * kKiB;
constexpr size_t kMostRefusals = 8;
// How long a call waits for its sandbox's host, whose daemon may be restarting.
constexpr Duration kLongestWaitForOwner = 20s;

// What of a request decides where it goes.
struct RequestSubject {
  enum Kind : uint8_t {
    anywhere,
    to_sandbox,
    create,
    build,   // It needs a host that takes sandboxes.
    search,  // One host has what it names, and the others answer with `not_here`.
  };
  Kind kind = anywhere;
  service::Cluster::Lookup sandbox;
  Code not_here = Code::internal;
};

RequestSubject sandbox_subject(std::optional<std::string> project, std::string_view id_or_name,
                               bool needs_owner) {
  return {RequestSubject::to_sandbox,
          {std::move(project), percent_decode(id_or_name).value_or(""), needs_owner}};
}

// `words` are those of the path, after /v1 or E2B's version.
RequestSubject classify_v1(const Exchange& exchange, const std::vector<std::string_view>& words) {
  const std::string& method = exchange.request().method;
  if (words[0] == "sandboxes" && words.size() == 1)
    return {method == "POST" ? RequestSubject::create : RequestSubject::anywhere};
  if (words[0] == "sandboxes") {
    const bool only_reads = words.size() == 2 ? method == "GET"
                                              : is_one_of(words[2], {"stats", "audit", "policy"}) &&
                                                    (method == "GET" || words.size() > 3);
    return sandbox_subject(exchange.caller.project, words[1], !only_reads);
  }
  if (words[0] == "approvals" && words.size() == 3)
    return {.kind = RequestSubject::search, .not_here = Code::approval_not_found};
  // A sandbox is made to reach a volume's files.
  if (words[0] == "volumes" && words.size() == 3) return {RequestSubject::build};
  // Only this host has the operator's files and logins.
  const bool builds = words[0] == "templates" && method == "POST" &&
                      (words.back() == "build" || !exchange.caller.is_on_host());
  return {builds ? RequestSubject::build : RequestSubject::anywhere};
}

// E2B's builds and their uploads are in one daemon's memory. Each project's go to the same host.
RequestSubject classify_e2b(const Exchange& exchange, const std::vector<std::string_view>& words) {
  const bool is_post = exchange.request().method == "POST";
  if (words[0] == "sandboxes" && words.size() == 1)
    return {is_post ? RequestSubject::create : RequestSubject::anywhere};
  if (words[0] == "sandboxes")
    return sandbox_subject(exchange.caller.project, words[1], /*needs_owner=*/true);
  const bool is_about_build =
      words.size() == 1 ? is_post : words.size() >= 4 && is_one_of(words[2], {"files", "builds"});
  return words[0] == "templates" && is_about_build
             ? RequestSubject{.kind = RequestSubject::search, .not_here = Code::template_not_found}
             : RequestSubject();
}

// One that is not authenticated stays here, to be refused in the words of its own API.
RequestSubject classify(Exchange& exchange, const Routing& routing) {
  const auto e2b =
      routing.e2b != nullptr ? routing.e2b->destination_of(exchange.request()) : e2b::Adapter::Destination();
  const std::string_view path = cut(exchange.request().target, '?').before;
  if (e2b.sandbox) return sandbox_subject(std::nullopt, e2b.sandbox->sandbox, /*needs_owner=*/true);
  if (e2b.is_signed_url || (e2b.is_control && path.starts_with("/templates/uploads/")))
    return {.kind = RequestSubject::search, .not_here = Code::unauthorized};
  if (!e2b.is_control && !path.starts_with("/v1/")) return {};
  try {
    e2b.is_control ? routing.e2b->authenticate(exchange) : routing.authenticate();
  } catch (const Error&) {
    return {};
  }
  auto words = split(path.substr(1), '/');
  if (!words.empty() && is_one_of(words[0], {"v1", "v2", "v3"})) words.erase(words.begin());
  if (words.empty()) return {};
  return e2b.is_control ? classify_e2b(exchange, words) : classify_v1(exchange, words);
}

// A body that is malformed names nothing, and is refused by its handler.
std::optional<std::string> text_field(const std::string& body, std::initializer_list<const char*> names) {
  try {
    const json::value fields = parse_request_json(body);
    for (const char* name : names) {
      const json::value* field = fields.is_object() ? fields.get_object().if_contains(name) : nullptr;
      if (field != nullptr && field->is_string()) return std::string(field->get_string());
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

bool is_refusal_to_start(Code code) {
  return code == Code::host_full || code == Code::disk_full || code == Code::insufficient_resources ||
         code == Code::snapshot_incompatible;
}

class Router {
 public:
  Router(Exchange& exchange, const Routing& routing, RequestSubject subject)
      : exchange_(exchange),
        routing_(routing),
        cluster_(routing.cluster),
        hosts_(cluster_.membership()),
        subject_(std::move(subject)) {}

  Task<> run() {
    const http::Framing framing = exchange_.request().framing;
    if (subject_.kind == RequestSubject::create ||
        (framing.kind != http::Framing::chunked && framing.length <= kLongestKeptBody))
      co_await exchange_.keep_body();
    const auto is_retried_by_caller = exchange_.will_be_retried;
    exchange_.will_be_retried = [&](const Error& error) {
      return is_retried(error.code()) || is_retried_by_caller(error);
    };
    const ScopeExit restore([&] { exchange_.will_be_retried = is_retried_by_caller; });
    for (;;) {
      location_ = {};
      auto error = co_await attempt(choose_host());
      if (!error)
        error = co_await (location_.host ? forward_to_host(exchange_, hosts_, *location_.host)
                                         : attempt(routing_.serve_here()));
      location_.held.reset();
      if (!error) break;
      if (!is_retried(error->code())) throw for_client(*error);
      co_await prepare_to_retry(*error);
      exchange_.start_over();
    }
    if (subject_.kind == RequestSubject::create && !location_.host && exchange_.status() == 201)
      cluster_.note_warm(source());
  }

 private:
  bool is_forwarded() const { return exchange_.connection().is_from_peer; }

  std::string source() const {
    return service::warm_source_name(
        exchange_.caller.project,
        text_field(*exchange_.kept_body(), {"template", "templateID", "image"}).value_or(kBaseTemplate));
  }

  Task<> choose_host() {
    if (subject_.kind == RequestSubject::create) co_return co_await choose_host_for_create();
    if (subject_.kind == RequestSubject::to_sandbox) co_return co_await go_to_sandbox(subject_.sandbox);
    if (is_forwarded()) co_return;
    if (subject_.kind == RequestSubject::build) {
      if (hosts_.is_draining()) go_to_first(hosts_.rank({}, refused_));
      co_return;
    }
    auto hosts = hosts_.rank({.sticky_key = exchange_.caller.project}, refused_);
    for (const HostStatus& host : hosts_.live()) {
      if (host.is_draining && !refused_.contains(host.id)) hosts.push_back(host);
    }
    go_to_first(hosts);
  }

  Task<> choose_host_for_create() {
    const std::string& project = exchange_.caller.project;
    // A retry goes to the sandbox that its first try has made. Between two that overlap, the catalog decides.
    if (const auto key = exchange_.request().headers.get(api::kIdempotencyHeader)) {
      if (const auto earlier = co_await cluster_.find_created_under(project, std::string(*key)))
        co_return co_await go_to_sandbox({project, *earlier});
    }
    // The operator's image may be a file of this host, or need its logins.
    if (is_forwarded() || (exchange_.caller.is_on_host() && text_field(*exchange_.kept_body(), {"image"})))
      co_return;
    go_to_first(hosts_.rank({.source = source()}, refused_));
  }

  Task<> go_to_sandbox(service::Cluster::Lookup lookup) {
    // Without its owner, a sandbox can still be described as the catalog has it.
    if (!lookup.needs_owner && !refused_.empty()) co_return;
    lookup.may_place = !is_forwarded();
    lookup.refused = refused_;
    location_ = co_await cluster_.locate(lookup);
    if (location_.host && is_forwarded())
      fail(Code::sandbox_moved, "sandbox {} is on another host", location_.id);
  }

  // With none, this host answers, and so says why it cannot.
  void go_to_first(const std::vector<HostStatus>& hosts) {
    if (!hosts.empty() && hosts.front().id != hosts_.own_id()) location_.host = hosts.front();
    location_.is_placed = true;
    location_.has_alternative = hosts.size() > 1;
  }

  bool is_retried(Code code) const {
    if (is_forwarded() || !exchange_.can_start_over()) return false;
    if (code == Code::sandbox_moved)
      return elapsed_since(begun_) < kLongestWaitForOwner || moves_ < kMostRefusals;
    if (code == Code::not_ready && location_.host)
      return location_.is_placed || elapsed_since(begun_) < kLongestWaitForOwner;
    if (!location_.has_alternative) return false;
    return subject_.kind == RequestSubject::search
               ? code == subject_.not_here
               : is_refusal_to_start(code) && refused_.size() < kMostRefusals;
  }

  Task<> prepare_to_retry(const Error& error) {
    if (error.code() == Code::sandbox_moved) co_return co_await sleep_for(10ms * ++moves_);
    refused_.insert(location_.host ? location_.host->id : hosts_.own_id().value());
    const bool is_unreachable = error.code() == Code::not_ready;
    if (location_.id.empty() ||
        (subject_.kind == RequestSubject::to_sandbox && !subject_.sandbox.needs_owner) ||
        co_await hosts_.take_from_owner(location_.id))
      co_return;
    if (!is_unreachable) throw Error(error);
    co_await sleep_for(250ms);
  }

  // The code `unavailable` tells a client that the same call may work in a moment.
  Error for_client(const Error& error) const {
    const bool is_passing =
        error.code() == Code::sandbox_moved || (error.code() == Code::not_ready && location_.host);
    return is_passing && (!is_forwarded() || !exchange_.can_start_over())
               ? Error(Code::unavailable, error.what())
               : error;
  }

  Exchange& exchange_;
  const Routing& routing_;
  service::Cluster& cluster_;
  service::Membership& hosts_;
  RequestSubject subject_;
  service::Cluster::Location location_;
  std::set<std::string> refused_;
  size_t moves_ = 0;
  SteadyClock::time_point begun_ = SteadyClock::now();
};

}  // namespace

Task<> route_in_cluster(Exchange& exchange, const Routing& routing) {
  RequestSubject subject = classify(exchange, routing);
  if (subject.kind == RequestSubject::anywhere) co_return co_await routing.serve_here();
  exchange.route = "forwarded";
  Router router(exchange, routing, std::move(subject));
  co_await router.run();
}

}  // namespace airlock::server
