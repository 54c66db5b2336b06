// A policy as people write it, in a file or in a request.
#pragma once

#include "policy/credentials.h"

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

struct BindingSpec {
  std::string name;
  std::optional<std::string> env;  // The secret's name if absent.
  Rules rules;
  std::vector<std::string> headers;
  std::vector<std::string> query;
  std::optional<std::string> inject;
  bool allow_other_credentials = false;

  Slots slots() const { return {headers, query, inject, allow_other_credentials}; }
};
BOOST_DESCRIBE_STRUCT(BindingSpec, (), (name, env, rules, headers, query, inject, allow_other_credentials))

struct Spec {
  int version = kPolicyVersion;
  std::optional<std::string> extends;  // A saved policy, to which this adds.
  bool any_public_host = false;
  std::vector<Entry> allow;
  Rules ask;
  Rules deny;
  Rules approved;
  std::optional<int64_t> ask_timeout_ms;
  std::vector<BindingSpec> secrets;
  bool allow_provider_tools = false;

  void add(const Spec& more);
  // Without what its presets, its secrets and the policy that it extends bring.
  Policy own_rules() const;
  // Throws invalid_request.
  void validate() const;
};
BOOST_DESCRIBE_STRUCT(Spec, (),
                      (version, extends, any_public_host, allow, ask, deny, approved, ask_timeout_ms, secrets,
                       allow_provider_tools))

}  // namespace airlock::policy
