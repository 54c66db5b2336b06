#include "policy/policy.h"

#include <algorithm>
#include <map>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

using Lists = std::initializer_list<const Rules*>;

template <class Predicate>
const Rule* find_rule(Lists lists, Predicate predicate) {
  for (const Rules* rules : lists) {
    if (const auto found = std::ranges::find_if(*rules, predicate); found != rules->end()) return &*found;
  }
  return nullptr;
}

bool is_named_tcp(const Rule& rule) { return rule.protocol() == Protocol::tcp && !rule.is_range(); }

// Only these services, since a label of the guest's own choosing would carry its text out.
HostName without_service(const HostName& name) {
  const auto [service, rest] = cut(name.str(), '.');
  const auto [transport, host] = cut(rest.value_or(""), '.');
  const bool is_known = is_one_of(
      service,
      {"_mongodb",     "_postgresql",  "_mysql",        "_mysqlx", "_etcd-client", "_etcd-client-ssl",
       "_ldap",        "_ldaps",       "_kerberos",     "_imap",   "_imaps",       "_submission",
       "_submissions", "_xmpp-client", "_xmpps-client", "_sip",    "_sips",        "_matrix-fed",
       "_caldavs",     "_carddavs",    "_minecraft"});
  return is_known && transport == "_tcp" && host ? HostName::parse(*host) : name;
}

// A ceiling grants nothing, so its '*' needs no consent.
bool is_within(const Ceiling& ceiling, Destination destination, const Request* request) {
  destination.is_unchecked = false;
  return std::ranges::any_of(ceiling.allow,
                             [&](const Rule& rule) { return rule.grants(destination, request); });
}

bool has_git_rule(const Rulebook& rulebook, const HostName& host) {
  return find_rule({&rulebook.policy.allow, &rulebook.policy.ask, &rulebook.policy.approved,
                    &rulebook.secret_rules},
                   [&](const Rule& rule) { return rule.is_git() && rule.matches_name(host); }) != nullptr;
}

std::string describe_step(const GitRequest& git) {
  if (git.refs.empty()) return git.is_push ? "a push to this repository" : "a fetch from this repository";
  return fmt::format("{} {}", git.refs[0].is_deletion() ? "the deletion of" : "a push to",
                     printable(git.refs[0].ref));
}

Verdict git_refusal(const Request& request) {
  const GitRequest& git = request.git.value();
  if (git.doubt) return {.reason = "no rule about git can allow this push, since " + *git.doubt};
  const auto missing = Rule::for_git(request);
  return {.reason =
              fmt::format("no rule allows {}{}", describe_step(git),
                          missing ? fmt::format("; to allow it, use --allow '{}'", missing->str()) : "")};
}

Verdict denial_by(const Rule& rule, const Request* request) {
  const GitRequest* git = rule.is_git() && request != nullptr && request->git ? &*request->git : nullptr;
  const std::string subject = git == nullptr ? "it"
                              : git->doubt   ? "this push, whose refs are not certain since " + *git->doubt
                                             : describe_step(*git);
  return {.rule = rule.str(), .reason = fmt::format("the rule '{}' denies {}", rule.str(), subject)};
}

// The steps before a push show and send no more than those of a fetch. Where that is allowed, a person is
// asked only once, when the refs are known.
bool is_harmless_start_of_push(const Rulebook& rulebook, const Rule& asking, const Request* request) {
  if (!asking.is_git() || request == nullptr || !request->git || !request->git->is_push ||
      !request->git->refs.empty())
    return false;
  Request fetch = *request;
  fetch.git.value().is_push = false;
  return rulebook.judge(fetch).decision == Decision::allow;
}

// A push is as restricted as the most restricted of its refs.
Verdict judge_each_ref(const Rulebook& rulebook, const Destination& destination, const Request& push) {
  std::optional<Verdict> worst;
  holds_for_each_ref(push, [&](const Request& part) {
    Verdict verdict = rulebook.judge(destination, &part);
    if (!worst || verdict.decision < worst->decision) worst = std::move(verdict);
    return !worst->is_denied();
  });
  return worst.value();
}

Verdict refusal(const Rulebook& rulebook, const Destination& destination, const Request* request) {
  if (destination.is_unchecked)
    return {.reason = "behind this host's proxy, only a rule that names the destination can allow it"};
  if (destination.is_private)
    return {.reason = "a private address can be allowed only by a rule that names it"};
  if (request != nullptr && request->git && has_git_rule(rulebook, request->host))
    return git_refusal(*request);
  std::string missing = Rule::for_all_of(destination).str();
  if (request != nullptr && !rulebook.judge(destination).is_denied()) {
    const auto exact = Rule::for_only(*request);
    if (!exact) return {.reason = "the rules for this host do not allow this method and path"};
    // People paste this into a shell. A rule's text never has a quote.
    missing = "'" + exact->str() + "'";
  }
  return {.reason = fmt::format("no rule allows this {}; to allow it, use --allow {}",
                                request != nullptr ? "request" : "connection", missing)};
}

}  // namespace

Address synthetic_address(const HostName& name) {
  const auto number = parse_integer<unsigned>(sha256(name.str()).substr(0, 7), 16).value();
  return Address::parse(fmt::format("198.19.{}.{}", number % 256, 1 + (number / 256) % 254));
}

Rule rule_for_host_port(uint16_t port) {
  return Rule::for_all_of({.protocol = Protocol::tcp, .host = HostName::parse(kHostAlias), .port = port});
}

void Policy::validate() const {
  if (host_ports.size() > 64 || std::ranges::count(host_ports, 0) > 0)
    fail(Code::invalid_request,
         "a policy can open at most 64 ports of the host, each a number from 1 to 65535");
  if (ask_timeout_ms < 1000 || ask_timeout_ms > int64_t{24} * 3600 * 1000)
    fail(Code::invalid_request, "'ask_timeout_ms' must be between a second and a day");
  require_few_rules(allow.size() + ask.size() + deny.size() + approved.size());
  require_few_rules(held.size());
  std::multimap<std::string, const Rule*> by_address;
  for (const Rules* rules : {&allow, &ask, &approved}) {
    for (const Rule& rule : *rules) {
      if (!is_named_tcp(rule)) continue;
      if (!rule.exact_host())
        fail(Code::invalid_request,
             "the rule '{}' needs one exact host, since a raw TCP connection carries no host name to match a "
             "wildcard against",
             rule.str());
      const auto added = by_address.emplace(synthetic_address(*rule.exact_host()).str(), &rule);
      for (auto [other, end] = by_address.equal_range(added->first); other != end; ++other) {
        const Rule& twin = *other->second;
        if (twin.exact_host() == rule.exact_host() || (twin.port() && !rule.matches_port(*twin.port())))
          continue;
        fail(Code::invalid_request,
             "'{}' and '{}' happen to share a synthetic address, so their connections cannot be told apart: "
             "allow one of the hosts by its IP address or CIDR range instead",
             twin.str(), rule.str());
      }
    }
  }
}

Verdict Rulebook::judge(const Destination& destination, const Request* request) const {
  if (request != nullptr && request->git && request->git->refs.size() > 1)
    return judge_each_ref(*this, destination, *request);
  const auto granting = [&](Lists lists) {
    return find_rule(lists, [&](const Rule& rule) { return rule.grants(destination, request); });
  };
  const auto restricting = [&](const Rules& rules) {
    return find_rule({&rules}, [&](const Rule& rule) { return rule.restricts(destination, request); });
  };
  if (const Rule* rule = restricting(policy.deny)) return denial_by(*rule, request);
  if (destination.is_host_loopback() &&
      (destination.protocol != Protocol::tcp || std::ranges::count(policy.host_ports, destination.port) == 0))
    return {.reason = fmt::format("that port of the host is not open; to allow it, use --host-port {}",
                                  destination.port)};
  for (const Ceiling& ceiling : ceilings) {
    if (restricting(ceiling.deny) != nullptr || !is_within(ceiling, destination, request))
      return {.reason = fmt::format("the {}'s ceiling does not allow it", ceiling.owner)};
  }
  if (const Rule* rule = granting({&policy.answered})) return {Decision::allow, rule->str()};

  const Rule* approving = granting({&policy.approved});
  const Rule* allowing = approving != nullptr ? approving : granting({&policy.allow, &secret_rules});
  const Rule* asking = allowing == nullptr ? granting({&policy.ask}) : nullptr;
  if (allowing == nullptr && asking == nullptr) return refusal(*this, destination, request);

  if (asking != nullptr && is_harmless_start_of_push(*this, *asking, request)) std::swap(allowing, asking);
  if (asking == nullptr && approving == nullptr) asking = restricting(policy.ask);
  if (asking == nullptr && approving == nullptr) asking = restricting(policy.held);
  for (const Ceiling& ceiling : ceilings) {
    if (asking == nullptr) asking = restricting(ceiling.ask);
    // A tunnel to any name could end at the host that the ceiling asks about.
    if (asking == nullptr && destination.protocol != Protocol::http)
      asking =
          find_rule({&ceiling.ask}, [&](const Rule& rule) { return rule.matches_port(destination.port); });
  }
  return asking != nullptr ? Verdict{Decision::ask, asking->str()}
                           : Verdict{Decision::allow, allowing->str()};
}

std::optional<std::string> Rulebook::provider_tools_obstacle() const {
  static const Rule kAnyPublicHost = Rule::parse("*");
  for (const Ceiling& ceiling : ceilings) {
    if (!ceiling.allow_provider_tools && (!any_covers(ceiling.allow, kAnyPublicHost) || !ceiling.ask.empty()))
      return fmt::format("to allow it, both the sandbox and the {}'s ceiling need --allow-provider-tools",
                         ceiling.owner);
  }
  // Nobody would be asked about what the provider fetches.
  const bool asks = !policy.ask.empty() || !policy.held.empty();
  if (policy.allow_provider_tools || (any_covers(policy.allow, kAnyPublicHost) && !asks)) return std::nullopt;
  return "to allow it, use --allow-provider-tools";
}

bool Rulebook::resolves(const HostName& name, std::optional<Address> address, bool is_private) const {
  // Not for an ask rule: a lookup would carry the guest's text out before anyone was asked.
  return find_rule({&policy.allow, &policy.approved, &secret_rules}, [&](const Rule& rule) {
           const auto allows = [&](uint16_t usual_port) {
             const Destination destination{rule.protocol(), name, address, rule.port().value_or(usual_port),
                                           is_private};
             return judge(destination).decision == Decision::allow;
           };
           return rule.protocol() != Protocol::tcp && rule.matches_name(name) && (allows(443) || allows(80));
         }) != nullptr;
}

bool Rulebook::may_query_records(const HostName& name) const {
  const HostName host = without_service(name);
  const bool is_resolved = resolves(host);
  // Not under '*', since these records can map the operator's own network, as addresses would.
  return find_rule({&policy.allow, &policy.approved, &secret_rules}, [&](const Rule& rule) {
           if (rule.is_any_host() || rule.is_range() || !rule.matches_name(host)) return false;
           return is_resolved ||
                  judge({Protocol::tcp, host, {}, rule.port().value_or(0)}).decision == Decision::allow;
         }) != nullptr;
}

bool Rulebook::is_tunnelled(const HostName& name) const {
  return find_rule({&policy.allow, &policy.ask, &policy.approved, &secret_rules}, [&](const Rule& rule) {
           return is_named_tcp(rule) && rule.exact_host() == name;
         }) != nullptr;
}

std::optional<HostName> Rulebook::tunnelled_name_at(const Address& address, uint16_t port) const {
  const Rule* found =
      find_rule({&secret_rules, &policy.allow, &policy.ask, &policy.approved}, [&](const Rule& rule) {
        return is_named_tcp(rule) && rule.matches_port(port) && rule.exact_host() &&
               synthetic_address(*rule.exact_host()) == address;
      });
  return found != nullptr ? found->exact_host() : std::nullopt;
}

bool Rulebook::passes_through(const HostName& name, uint16_t port) const {
  const auto has_secret = [&](const Rule& rule) { return rule.grants({.host = name, .port = port}); };
  return !judge({.protocol = Protocol::tls, .host = name, .port = port}).is_denied() &&
         std::ranges::none_of(secret_rules, has_secret);
}

bool Rulebook::has_passthrough_rule() const {
  return find_rule({&policy.allow, &policy.ask, &policy.approved, &secret_rules},
                   [](const Rule& rule) { return rule.protocol() == Protocol::tls; }) != nullptr;
}

bool Rulebook::has_named_rule(const std::optional<HostName>& name, uint16_t port) const {
  const auto grants = [&](const Rule& rule) {
    return rule.protocol() != Protocol::tcp && rule.matches_port(port) && (!name || rule.matches_name(*name));
  };
  const auto restricts = [&](const Rule& rule) {
    return !rule.is_range() && rule.restricts_port(port) && (!name || rule.matches_name(*name));
  };
  return find_rule({&policy.allow, &policy.approved, &secret_rules}, grants) != nullptr ||
         find_rule({&policy.ask, &policy.held, &policy.deny}, restricts) != nullptr ||
         std::ranges::any_of(ceilings, [&](const Ceiling& each) {
           return find_rule({&each.ask, &each.deny}, restricts) != nullptr;
         });
}

}  // namespace airlock::policy
