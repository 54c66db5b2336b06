// A sandbox's network policy, and the one function that decides on every request and connection.
#pragma once

#include <string>

#include "policy/rule.h"

namespace airlock::policy {

struct Policy {
  Rules allow;
  Rules ask;
  Rules deny;
  Rules approved;  // Allowed without asking any more.
  int64_t ask_timeout_ms = int64_t{5} * 60 * 1000;

  bool allow_provider_tools = false;
  // Ask rules that were dropped by someone who may not approve. They go on asking, and grant nothing.
  Rules held;
  // Those of `approved` that came from an answer to a request. Only these hold where a ceiling asks.
  Rules answered;

  // Ports of the host's loopback. A rule alone never leads there, since only the operator may open them.
  std::vector<uint16_t> host_ports;

  // Throws invalid_request for rules that cannot work, alone or together.
  void validate() const;
};
BOOST_DESCRIBE_STRUCT(Policy, (),
                      (allow, ask, deny, approved, ask_timeout_ms, allow_provider_tools, held, answered,
                       host_ports))

// The most that any sandbox's policy can come to.
struct Ceiling {
  Rules allow;
  Rules deny;
  std::string owner;  // For messages: "operator" or "project".
  Rules ask;
  bool allow_provider_tools = false;
};
BOOST_DESCRIBE_STRUCT(Ceiling, (), (allow, deny, owner, ask, allow_provider_tools))

BOOST_DEFINE_FIXED_ENUM_CLASS(Decision, uint8_t, deny, ask, allow)

struct Verdict {
  Decision decision = Decision::deny;
  std::string rule;    // The one that decided, if any did.
  std::string reason;  // Why it was refused, and what to do about that.

  bool is_denied() const { return decision == Decision::deny; }
};

// All that is in force for one sandbox. Nothing is allowed that no rule grants.
struct Rulebook {
  Policy policy;
  Rules secret_rules;             // Where its secrets may go, which is allowed too.
  std::vector<Ceiling> ceilings;  // Each of them holds.

  // With no request, the verdict is on a connection.
  Verdict judge(const Destination& destination, const Request* request = nullptr) const;
  Verdict judge(const Request& request) const { return judge(request.destination(), &request); }

  // Empty if a model's provider may search, fetch and run code for the sandbox. Otherwise it says how to
  // allow that.
  std::optional<std::string> provider_tools_obstacle() const;

  // Whether the name may be looked up outside and, given an address, whether the guest may be told that one.
  bool resolves(const HostName& name, std::optional<Address> address = {}, bool is_private = false) const;
  // Whether its SRV, TXT and MX records may be looked up outside. The name of a well-known service, such as
  // _mongodb._tcp.HOST, counts as its host.
  bool may_query_records(const HostName& name) const;
  // Whether a tcp:// rule gives the name its synthetic address.
  bool is_tunnelled(const HostName& name) const;
  std::optional<HostName> tunnelled_name_at(const Address& address, uint16_t port) const;
  // Whether TLS for this name is passed through, instead of being ended.
  bool passes_through(const HostName& name, uint16_t port) const;
  // Without one, passes_through() is false for every name.
  bool has_passthrough_rule() const;
  // Whether a rule for HTTP or TLS has a say on this name, or with none on any name, at this port.
  bool has_named_rule(const std::optional<HostName>& name, uint16_t port) const;
};
BOOST_DESCRIBE_STRUCT(Rulebook, (), (policy, secret_rules, ceilings))

// The rule that judges the connections to one of a policy's `host_ports`.
Rule rule_for_host_port(uint16_t port);

// Raw TCP names no host, so the address that it was sent to must. This depends on the name alone, and so
// holds across forks, restores and hosts.
Address synthetic_address(const HostName& name);

}  // namespace airlock::policy
