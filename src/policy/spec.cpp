#include "policy/spec.h"

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {

Entry Entry::parse(std::string_view text) {
  const std::string name = to_lower(trim(text));
  if (!name.starts_with('@')) return {.rule = Rule::parse(text)};
  if (name != "@apt" && name != "@pip" && name != "@npm")
    fail(Code::invalid_request, "there is no preset {}: the presets are @apt, @pip and @npm", quote(text));
  return {.preset = name};
}

void Spec::add(const Spec& more) {
  any_public_host = any_public_host || more.any_public_host;
  allow_provider_tools = allow_provider_tools || more.allow_provider_tools;
  allow.insert(allow.end(), more.allow.begin(), more.allow.end());
  add_rules(ask, more.ask);
  add_rules(deny, more.deny);
  add_rules(approved, more.approved);
  host_ports.insert(host_ports.end(), more.host_ports.begin(), more.host_ports.end());
  if (more.ask_timeout_ms) ask_timeout_ms = more.ask_timeout_ms;
  secrets.insert(secrets.end(), more.secrets.begin(), more.secrets.end());
}

Policy Spec::own_rules() const {
  Policy policy{.ask = ask,
                .deny = deny,
                .approved = approved,
                .allow_provider_tools = allow_provider_tools,
                .host_ports = host_ports};
  for (const Entry& entry : allow) {
    if (entry.rule) policy.allow.push_back(*entry.rule);
  }
  if (any_public_host) policy.allow.push_back(Rule::parse("*"));
  if (ask_timeout_ms) policy.ask_timeout_ms = *ask_timeout_ms;
  return policy;
}

void Spec::validate() const {
  if (version != kPolicyVersion) {
    fail(Code::invalid_request, "the policy has version {}, and this Airlock knows only version {}", version,
         kPolicyVersion);
  }
  require_few_rules(allow.size() + secrets.size());
  own_rules().validate();
  for (const auto& secret : secrets) {
    if (secret.name.empty()) fail(Code::invalid_request, "each of the secrets needs a 'name'");
    secret.slots().validate();
  }
}

}  // namespace airlock::policy
