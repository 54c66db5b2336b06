// A policy as people write it, in a file or in a request. The fields' comments go into openapi.json.
#pragma once

#include "policy/credentials/credentials.h"

namespace airlock::policy {

inline constexpr int kPolicyVersion = 1;
inline constexpr std::string_view kCeilingFields =
    "'allow', 'ask', 'deny', 'any_public_host' and 'allow_provider_tools'";

// A rule, or the name of a preset such as "@pip".
struct Entry {
  static Entry parse(std::string_view text);
  std::string str() const { return rule ? rule->str() : preset; }

  std::optional<Rule> rule;
  std::string preset;
};

// A sandbox's permission to use a stored secret. {"name": "Binding", "required": ["name"]}
struct BindingSpec {
  std::string name;
  std::optional<std::string> env;    // The variable that holds the placeholder. The secret's name by default.
  Rules rules;                       // These narrow where the secret may go.
  std::vector<std::string> headers;  // More headers that may carry the secret.
  std::vector<std::string> query;    // Query parameters that may carry the secret.
  // A header to add to requests that lack it, such as `Authorization: Bearer {}`.
  std::optional<std::string> inject;
  bool allow_other_credentials = false;  // Let the secret's hosts be sent other credentials too.

  Slots slots() const { return {headers, query, inject, allow_other_credentials}; }
};
BOOST_DESCRIBE_STRUCT(BindingSpec, (), (name, env, rules, headers, query, inject, allow_other_credentials))

// {"name": "Policy"}
struct Spec {
  int version = kPolicyVersion;        // {"enum": [1], "default": 1}
  std::optional<std::string> extends;  // A saved policy, to which this adds.
  bool any_public_host = false;        // The same as the rule `*`.
  std::vector<Entry> allow;
  Rules ask;       // Requests that match are held until someone approves them, even if `allow` matches.
  Rules deny;      // Requests that match are refused, whatever else allows them.
  Rules approved;  // Requests that match are allowed without asking, even if `ask` matches.
  std::optional<int64_t> ask_timeout_ms;  // How long a request is held. Five minutes by default.
  std::vector<BindingSpec> secrets;
  // Lets a model's provider search, fetch URLs, run code and dial MCP servers for the sandbox.
  bool allow_provider_tools = false;
  // Ports of the host's loopback, which the guest reaches at `host.airlock.internal`. Only the operator may
  // give these, through the Unix socket.
  std::vector<uint16_t> host_ports;

  void add(const Spec& more);
  // Without what its presets, its secrets and the policy that it extends bring.
  Policy own_rules() const;
  // Throws invalid_request.
  void validate() const;
};
BOOST_DESCRIBE_STRUCT(Spec, (),
                      (version, extends, any_public_host, allow, ask, deny, approved, ask_timeout_ms, secrets,
                       allow_provider_tools, host_ports))

}  // namespace airlock::policy
