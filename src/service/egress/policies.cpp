#include "service/egress/policies.h"

#include <algorithm>

#include "base/clock.h"
#include "base/os/files.h"
#include "base/units.h"
#include "model/validation.h"
#include "policy/approval_right.h"
#include "policy/file.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxPolicyBytes = 256 * kKiB;
constexpr const char* kCeilingSetting = "ceiling_file";

[[noreturn]] void no_such_policy(const std::string& name) {
  fail(Code::policy_not_found, "there is no policy {}: airlock policy ls shows those that exist",
       quote(name));
}

void add_binding(SandboxRecord& sandbox, SecretBinding binding) {
  if (sandbox.env.contains(binding.env))
    fail(Code::invalid_request, "the variable {} is given both a value and a secret", quote(binding.env));
  // Running processes have the one that this variable had before.
  binding.placeholder = sandbox.placeholders.emplace(binding.env, binding.placeholder).first->second;
  std::erase_if(sandbox.bindings, [&](SecretBinding old) {
    old.git_urls = binding.git_urls;
    old.variables = binding.variables;
    return old == binding || (old.env == binding.env && old.secret != binding.secret);
  });
  sandbox.bindings.push_back(std::move(binding));
}

}  // namespace

void Grant::add_to(SandboxRecord& sandbox) const {
  const policy::Policy more = spec.own_rules();
  policy::withdraw_approvals(sandbox.policy, more.ask);
  for (const auto list :
       {&policy::Policy::allow, &policy::Policy::ask, &policy::Policy::deny, &policy::Policy::approved})
    policy::add_rules(sandbox.policy.*list, more.*list);
  if (spec.ask_timeout_ms) sandbox.policy.ask_timeout_ms = *spec.ask_timeout_ms;
  if (spec.allow_provider_tools) sandbox.policy.allow_provider_tools = true;
  for (const uint16_t port : spec.host_ports) {
    if (std::ranges::count(sandbox.policy.host_ports, port) == 0) sandbox.policy.host_ports.push_back(port);
  }
  sandbox.policy.validate();
  for (const auto& preset : presets) {
    std::erase_if(sandbox.presets, [&](const Preset& old) { return old.name == preset.name; });
    sandbox.presets.push_back(preset);
  }
  for (const auto& binding : bindings) add_binding(sandbox, binding);
  sandbox.header_rules.insert(sandbox.header_rules.end(), header_rules.begin(), header_rules.end());
  // All of it, with the secrets' values, has to fit in one message to the gateway.
  size_t values = sandbox.bindings.size();
  for (const auto& rule : sandbox.header_rules) values += 2 * rule.secrets.size();
  if (values > 32 ||
      encode(spec_of(sandbox)).size() + encode(sandbox.header_rules).size() > kMaxPolicyBytes) {
    fail(Code::invalid_request, "a policy can have at most 256 KiB of rules, and 32 bindings of secrets{}",
         sandbox.header_rules.empty() ? "" : "; a secret that is used in a header rule counts twice");
  }
}

void Grant::replace_in(SandboxRecord& sandbox) const {
  sandbox.policy = {};
  sandbox.presets.clear();
  sandbox.bindings.clear();
  sandbox.header_rules.clear();
  add_to(sandbox);
}

void carry_over_approvals(const Actor& actor, const policy::Policy& before, policy::Policy& next) {
  next.answered = before.answered;
  std::erase_if(next.answered,
                [&](const policy::Rule& rule) { return std::ranges::count(next.approved, rule) == 0; });
  if (!actor.can_approve()) policy::keep_requests_held(before, next);
}

policy::Spec spec_of(const SandboxRecord& sandbox) {
  const policy::Policy& policy = sandbox.policy;
  policy::Spec spec{.ask = policy.ask,
                    .deny = policy.deny,
                    .approved = policy.approved,
                    .allow_provider_tools = policy.allow_provider_tools,
                    .host_ports = policy.host_ports};
  if (policy.ask_timeout_ms != policy::Policy().ask_timeout_ms) spec.ask_timeout_ms = policy.ask_timeout_ms;
  for (const auto& rule : policy.allow) spec.allow.push_back({rule});
  for (const auto& preset : sandbox.presets) spec.allow.push_back({.preset = preset.name});
  for (const auto& [secret, env, placeholder, rules, slots, git_urls, variables] : sandbox.bindings) {
    spec.secrets.push_back({secret, env == secret ? std::nullopt : std::optional(env), rules, slots.headers,
                            slots.query, slots.inject, slots.allow_other_credentials});
  }
  return spec;
}

Policies::Policies(store::Catalog& catalog, store::HostSettings& settings, const Projects& projects,
                   Secrets& secrets, const std::optional<std::string>& ceiling_file,
                   bool any_host_is_unchecked, std::vector<uint16_t> daemon_ports)
    : catalog_(catalog),
      projects_(projects),
      secrets_(secrets),
      presets_(catalog),
      any_host_is_unchecked_(any_host_is_unchecked),
      daemon_ports_(std::move(daemon_ports)) {
  // A daemon that the CLI starts has no flags, and must not lift the ceiling by that.
  const std::string file = ceiling_file.value_or(settings.host_setting(kCeilingSetting).value_or(""));
  if (!file.empty()) load_ceiling(file);
  if (ceiling_file) settings.set_host_setting(kCeilingSetting, file);
}

void Policies::load_ceiling(const Path& file) {
  const auto text = read_file_if_present(file);
  if (!text)
    fail(Code::invalid_request,
         "the ceiling {} is missing: restore that file, or run without a ceiling with airlock serve "
         "--ceiling none",
         file.native());
  operators_ceiling_ = ceiling_of(policy::read_ceiling(file, *text), "operator");
}

policy::Ceiling Policies::ceiling_of(const policy::Spec& spec, std::string owner) {
  if (spec.version != policy::kPolicyVersion || spec.extends || !spec.approved.empty() ||
      spec.ask_timeout_ms || !spec.secrets.empty() || !spec.host_ports.empty())
    fail(Code::invalid_request, "a ceiling must have version {}, and may contain only {}",
         policy::kPolicyVersion, policy::kCeilingFields);
  policy::Ceiling ceiling{spec.own_rules().allow, spec.deny, std::move(owner), spec.ask,
                          spec.allow_provider_tools};
  // As in a policy, what it asks about is within it.
  policy::add_rules(ceiling.allow, spec.ask);
  for (const auto& entry : spec.allow) {
    if (!entry.rule) policy::add_rules(ceiling.allow, presets_.get(entry.preset).rules);
  }
  return ceiling;
}

std::vector<policy::Ceiling> Policies::ceilings(const std::string& project) const {
  std::vector<policy::Ceiling> all;
  if (operators_ceiling_) all.push_back(*operators_ceiling_);
  if (auto own = projects_.get(project).ceiling) all.push_back(std::move(own->rules));
  return all;
}

policy::Spec Policies::flatten(const std::string& project, policy::Spec spec) {
  spec.validate();
  const policy::Policy own = spec.own_rules();
  for (const auto* rules : {&own.allow, &own.ask, &own.approved}) {
    for (const auto& rule : *rules) rule.require_outside_guest();
  }
  for (const auto& rule : own.allow) {
    if (rule.exact_host() == policy::HostName::parse(policy::kHostAlias))
      fail(Code::invalid_request,
           "the rule '{}' would have no effect: to reach a port of the host, use --host-port PORT",
           rule.str());
  }
  if (!spec.extends) return spec;
  policy::Spec whole = find(project, *spec.extends).spec;
  whole.add(spec);
  whole.validate();
  return whole;
}

void Policies::require_possible(const std::vector<policy::Ceiling>& limits, const policy::Rule& rule) const {
  if (rule.is_any_host() && any_host_is_unchecked_) {
    fail(Code::forbidden,
         "the rule '{}' needs the operator's consent, since this host's proxy resolves host names itself and "
         "Airlock cannot check the addresses: the operator can allow it with airlock serve --proxy-any-host",
         rule.str());
  }
  // One that a ceiling allows only in part is narrowed as each request is judged.
  for (const auto& ceiling : limits) {
    if (std::ranges::none_of(ceiling.allow, [&](const auto& most) { return most.overlaps(rule); }))
      fail(Code::forbidden,
           "the {}'s ceiling allows nothing of the rule '{}': choose a rule within the ceiling, or ask the "
           "operator to widen the ceiling",
           ceiling.owner, rule.str());
  }
}

bool Policies::is_possible(const std::string& project, const policy::Rule& rule) const {
  try {
    require_possible(ceilings(project), rule);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool Policies::is_daemon_port(uint16_t port) const {
  return port == console_port_ || std::ranges::count(daemon_ports_, port) > 0;
}

void Policies::require_may_open(const Actor& actor, uint16_t host_port) const {
  // In a cluster, the host whose socket the operator has opened may have passed the call on.
  if (actor.name != kOperatorName)
    fail(Code::forbidden,
         "only the operator may open a port of the host to a sandbox, through the daemon's Unix socket");
  if (is_daemon_port(host_port))
    fail(Code::forbidden, "port {} is the Airlock daemon's own, which no sandbox may reach", host_port);
  require_possible(ceilings(actor.project), policy::rule_for_host_port(host_port));
}

Grant Policies::resolve(const Actor& actor, policy::Spec spec) {
  Grant grant{flatten(actor.project, std::move(spec))};
  const auto limits = ceilings(actor.project);
  const policy::Policy own = grant.spec.own_rules();
  for (const auto* rules : {&own.allow, &own.approved}) {
    for (const auto& rule : *rules) require_possible(limits, rule);
  }
  for (const uint16_t port : own.host_ports) require_may_open(actor, port);
  if (own.allow_provider_tools) {
    if (const auto obstacle = policy::Rulebook{.policy = own, .ceilings = limits}.provider_tools_obstacle())
      fail(Code::forbidden, "a ceiling does not allow provider tools: {}", *obstacle);
  }
  for (const auto& entry : grant.spec.allow) {
    if (!entry.rule) grant.presets.push_back(presets_.get(entry.preset));
  }
  grant.bindings = secrets_.bind(actor, grant.spec.secrets);
  return grant;
}

policy::Rulebook Policies::rulebook(const SandboxRecord& sandbox,
                                    const std::vector<policy::Credential>& credentials) const {
  policy::Rulebook rulebook{.policy = sandbox.policy, .ceilings = ceilings(sandbox.project)};
  for (const auto& preset : sandbox.presets) policy::add_rules(rulebook.policy.allow, preset.rules);
  // The daemon may have taken one of them since, and a shim knows only the ports of the daemon that started
  // it.
  std::erase_if(rulebook.policy.host_ports, [&](uint16_t port) { return is_daemon_port(port); });
  for (const uint16_t port : rulebook.policy.host_ports)
    policy::add_rules(rulebook.policy.allow, {policy::rule_for_host_port(port)});
  for (const auto& credential : credentials) policy::add_rules(rulebook.secret_rules, credential.rules);
  return rulebook;
}

PolicyRecord Policies::save(const std::string& project, const std::string& name, policy::Spec spec) {
  validate_name("policy", name);
  // Anyone who can save a policy could otherwise have the operator open a port unawares.
  if (!spec.host_ports.empty())
    fail(Code::invalid_request,
         "a saved policy cannot open ports of the host: give --host-port for each sandbox");
  PolicyRecord record{project, name, flatten(project, std::move(spec)), now_ms()};
  if (encode(record.spec).size() > kMaxPolicyBytes)
    fail(Code::invalid_request, "a policy can have at most 256 KiB of rules");
  catalog_.save(record);
  return record;
}

PolicyRecord Policies::find(const std::string& project, const std::string& name) {
  auto record = catalog_.find_policy(project, name);
  if (!record) no_such_policy(name);
  return std::move(*record);
}

void Policies::remove(const std::string& project, const std::string& name) {
  if (!catalog_.remove_policy(project, name)) no_such_policy(name);
}

}  // namespace airlock::service
