#include "service/egress/policy_advice.h"

#include "net/url.h"
#include "policy/suggestion.h"
#include "wire/machine_layout.h"

namespace airlock::service {
namespace {

using policy::Destination;
using policy::Protocol;

// The result always has a port.
Url parse_destination(const std::string& text) {
  const std::string trimmed(trim(text));
  const bool has_scheme = trimmed.find("://") < trimmed.find('/');
  auto url = Url::parse(has_scheme ? trimmed : "https://" + trimmed);
  const std::map<std::string, std::optional<uint16_t>> ports{{"http", 80}, {"https", 443}, {"ws", 80},
                                                             {"wss", 443}, {"tls", 443},   {"tcp", {}}};
  if (!url || url->has_login || !ports.contains(url->scheme) || (!url->port && !ports.at(url->scheme)))
    fail(Code::invalid_request, "{} is not a URL such as https://HOST/PATH or tcp://HOST:PORT", quote(text));
  if (!url->port) url->port = ports.at(url->scheme);
  return *url;
}

std::string target_of(const Url& url) {
  return (url.path.empty() ? "/" : url.path) + (url.query ? "?" + *url.query : "");
}

Destination destination_at(Protocol protocol, const std::string& host, uint16_t port) {
  const auto address = policy::Address::try_parse(host);
  if (address) return {Protocol::tcp, {}, address, port, policy::special_kind(*address).has_value()};
  return {.protocol = protocol, .host = policy::HostName::parse(host), .port = port};
}

policy::Request request_to(const Destination& destination, bool tls, const std::string& method,
                           const std::string& target) {
  http::Head head{.method = method, .target = target, .headers = {{"Host", destination.host_text()}}};
  if (method == policy::kWebSocketMethod) {
    head.method = "GET";
    head.headers.add("Connection", "Upgrade");
    head.headers.add("Upgrade", "websocket");
  }
  return policy::Request::interpret(head, {tls, destination.port, destination.host_text()});
}

// The request with which git would do that to the repository. `ref` is a branch, or a full ref.
policy::Request git_request_to(const Destination& destination, bool tls, const std::string& method,
                               std::string repository, const std::string& ref) {
  if (!is_one_of(method, {"GIT-FETCH", "GIT-PUSH", "GIT-DELETE"}) || (method != "GIT-FETCH" && ref.empty()))
    fail(Code::invalid_request, "ask about git as GIT-FETCH URL, GIT-PUSH URL#REF or GIT-DELETE URL#REF");
  if (repository.ends_with('/')) repository.pop_back();
  auto request = request_to(destination, tls, "POST",
                            repository + (method == "GIT-FETCH" ? "/git-upload-pack" : "/git-receive-pack"));
  request.git =
      policy::GitRequest::recognise("POST", request.path, {}, policy::git_content_type(request.path));
  if (method != "GIT-FETCH")
    request.git.value().refs = {
        {ref.starts_with("refs/") ? ref : "refs/heads/" + ref, "1", method == "GIT-PUSH" ? "1" : "0"}};
  return request;
}

// The rule, if adding it to those that allow would lift the refusal of a request or a tunnel.
template <class Refused>
std::optional<policy::Rule> if_it_lifts(const std::optional<policy::Rule>& rule, policy::Rulebook rulebook,
                                        const Refused& refused) {
  if (!rule) return std::nullopt;
  rulebook.policy.allow.push_back(*rule);
  return rulebook.judge(refused).is_denied() ? std::nullopt : rule;
}

// Returns false if rules about git have nothing to do with the record.
bool learn_of_git(policy::Suggestion& suggestion, const AuditRecord& record, const Destination& destination) {
  const bool refused = record.verdict == AuditVerdict::denied;
  if (record.rule.starts_with("GIT-")) {
    if (!refused && record.secrets.empty()) suggestion.add_git_rule(policy::Rule::parse(record.rule), false);
    for (const auto& secret : record.secrets) suggestion.keep_secret(secret);
    return true;
  }
  if (!refused || !record.refs || !record.rule.empty()) return false;
  for (const policy::RefUpdate& update : *record.refs) {
    const auto rule = policy::Rule::for_git(
        git_request_to(destination, record.tls, update.is_deletion() ? "GIT-DELETE" : "GIT-PUSH",
                       record.path.substr(0, record.path.rfind('/')), update.ref));
    if (rule) suggestion.add_git_rule(*rule, true);
  }
  return true;
}

void learn(policy::Suggestion& suggestion, const AuditRecord& record) {
  if (record.kind == AuditKind::policy && record.verdict == AuditVerdict::allowed)
    return suggestion.follow(from_json<policy::Spec>(record.detail, UnknownFields::refuse));
  const bool refused = record.verdict == AuditVerdict::denied;
  if (record.kind == AuditKind::dns && refused)
    suggestion.add_refused_lookup(policy::HostName::parse(record.host));
  if (record.protocol == "postgres" && !record.secrets.empty())
    return suggestion.keep_secret(record.secrets[0]);
  // The gateway has answered a request for a token by itself.
  if (record.kind == AuditKind::request && record.verdict == AuditVerdict::allowed && !record.forwarded)
    return;
  const bool tunnel =
      record.kind == AuditKind::connection && (record.protocol == "tcp" || record.protocol == "tls");
  if ((record.kind != AuditKind::request && !tunnel) || record.host == wire::kStandInAddress) return;
  const auto protocol = !tunnel ? Protocol::http : record.protocol == "tls" ? Protocol::tls : Protocol::tcp;
  const Destination destination = destination_at(protocol, record.host, record.port);
  if (destination.protocol != Protocol::http) return suggestion.add_tunnel(destination, refused);
  if (learn_of_git(suggestion, record, destination)) return;
  suggestion.add(request_to(destination, record.tls, record.method, record.path), refused, record.secrets);
}

void try_to_learn(policy::Suggestion& suggestion, const json::object& record) {
  try {
    learn(suggestion, from_json<AuditRecord>(record, UnknownFields::ignore));
  } catch (const Error&) {
    // No rule could allow a request that makes no sense.
    return;
  }
}

}  // namespace

api::Explanation explain(const Policies& policies, Secrets& secrets, const SandboxRecord& sandbox,
                         const std::string& method, const std::string& address) {
  const Url url = parse_destination(address);
  const auto credentials = secrets.credentials(sandbox.project, sandbox.bindings);
  const policy::Rulebook rulebook = policies.rulebook(sandbox, credentials);
  const bool tls = url.scheme == "https" || url.scheme == "wss" || url.scheme == "tls";
  Destination destination =
      destination_at(url.scheme == "tcp" ? Protocol::tcp : Protocol::http, url.host, url.port.value());
  if (const auto& name = destination.host) {
    if (url.scheme == "tls" || (tls && rulebook.passes_through(*name, destination.port)))
      destination.protocol = Protocol::tls;
    if (rulebook.tunnelled_name_at(policy::synthetic_address(*name), destination.port) == name)
      destination.protocol = Protocol::tcp;
  }
  if (destination.protocol != Protocol::http) {
    const policy::Verdict verdict = rulebook.judge(destination);
    api::Explanation explanation{verdict.decision, destination.protocol, verdict.rule, verdict.reason};
    if (verdict.is_denied())
      explanation.narrowest_rule = if_it_lifts(policy::Rule::for_all_of(destination), rulebook, destination);
    for (const auto& credential : credentials) {
      if (!verdict.is_denied() &&
          std::ranges::count(credential.rules, policy::Rule::for_all_of(destination)) > 0)
        explanation.secrets.push_back(credential.name);
    }
    return explanation;
  }

  if (!http::is_token(method)) fail(Code::invalid_request, "{} is not an HTTP method", quote(method));
  const auto request =
      to_upper(method).starts_with("GIT-")
          ? git_request_to(destination, tls, to_upper(method), url.path, url.fragment.value_or(""))
          : request_to(
                destination, tls,
                url.scheme.starts_with("ws") ? std::string(policy::kWebSocketMethod) : to_upper(method),
                target_of(url));
  const policy::Verdict verdict = rulebook.judge(request);
  api::Explanation explanation{verdict.decision, Protocol::http, verdict.rule, verdict.reason};
  if (verdict.is_denied())
    explanation.narrowest_rule = if_it_lifts(
        request.git ? policy::Rule::for_git(request) : policy::Rule::for_only(request), rulebook, request);
  for (const auto& credential : credentials) {
    if (!verdict.is_denied() && policy::applies_to(credential, request) &&
        std::ranges::count(explanation.secrets, credential.name) == 0)
      explanation.secrets.push_back(credential.name);
  }
  return explanation;
}

Task<api::SuggestedPolicy> suggest(const AuditLogs& audit, const Secrets& secrets, std::string project,
                                   std::string sandbox) {
  policy::Suggestion suggestion;
  auto log = co_await offload([&] { return audit.open(project, sandbox, 0); });
  for (bool more = true; more;) {
    more = co_await offload([&] {
      for (const auto& record : log.read(4096)) try_to_learn(suggestion, record);
      return !log.is_at_end();
    });
  }
  co_return co_await offload([&] {
    std::map<std::string, policy::Rules> scopes;
    for (const auto& secret : secrets.all()) {
      if (secret.project == project) scopes[secret.name] = secret.rules;
    }
    policy::Remarks remarks;
    api::SuggestedPolicy suggested{suggestion.spec(scopes, remarks)};
    suggested.toml =
        "# Made from what the guest did, and the guest is not trusted: read each line before you use it.\n" +
        policy::write_policy(suggested.policy, remarks);
    for (const auto& name : suggestion.unexplained_names())
      suggested.toml +=
          fmt::format("# Looked up, but not asked for by HTTP. It may need \"tcp://{}:PORT\".\n", name);
    return suggested;
  });
}

}  // namespace airlock::service
