#include "cli/commands/overrides.h"

#include <unistd.h>

#include "base/os/files.h"
#include "base/units.h"
#include "cli/session/connect.h"
#include "cli/session/variables.h"

namespace airlock::cli {
namespace {

// [VAR=]NAME[@RULE]
policy::BindingSpec parse_binding(std::string_view text) {
  const auto [head, rule] = cut(text, '@');
  const auto [first, second] = cut(head, '=');
  policy::BindingSpec binding{std::string(second.value_or(first)), std::string(first)};
  if (rule) binding.rules = {policy::Rule::parse(*rule)};
  return binding;
}

// What the options other than --policy come to.
policy::Spec rules_in(const SandboxOptions& options) {
  policy::Spec spec{.allow = parse_option<std::vector<policy::Entry>>("--allow", options.allow),
                    .ask = parse_option<policy::Rules>("--ask", options.ask),
                    .deny = parse_option<policy::Rules>("--deny", options.deny),
                    .allow_provider_tools = options.allow_provider_tools,
                    .host_ports = options.host_ports};
  for (const auto& secret : options.secrets) spec.secrets.push_back(parse_binding(secret));
  return spec;
}

// By the text alone: a file in a repository that one has just cloned must not stand in for a saved policy.
policy::Spec base_policy(const std::string& file_or_name) {
  const std::string extension = to_lower(Path(file_or_name).extension().native());
  const bool is_file = file_or_name == "-" || file_or_name.find('/') != std::string::npos ||
                       extension == ".toml" || extension == ".json";
  return is_file ? read_policy_file(file_or_name) : policy::Spec{.extends = file_or_name};
}

}  // namespace

policy::Spec read_policy_file(const std::string& file) {
  const std::string text = file == "-" ? read_all(STDIN_FILENO, kMiB) : read_file(file, kMiB);
  const auto target = api::kParsePolicy().with({file == "-" ? "standard input" : file});
  const json::value reply = connect().upload(target, [&](const ByteSink& sink) { sink(text); }).read_json();
  // A restriction that only a newer daemon knows must not be dropped on its way back there.
  return from_json<policy::Spec>(reply, UnknownFields::refuse);
}

policy::Spec policy_of(const SandboxOptions& options) {
  if (!options.policy) return rules_in(options);
  policy::Spec spec = base_policy(*options.policy);
  spec.add(rules_in(options));
  return spec;
}

StringMap parse_labels(const Strings& labels) {
  StringMap parsed;
  for (const auto& label : labels)
    parsed[std::string(cut(label, '=').before)] = cut(label, '=').after.value_or("");
  return parsed;
}

int64_t parse_lifetime(const std::string& text) {
  return text == "0" || equal_ignoring_case(text, "never") ? 0 : parse_duration(text).count();
}

api::RoomQuery room_query_of(const SandboxOptions& options) {
  return {options.wait ? parse_duration(*options.wait).count() : 0};
}

api::SandboxOverrides overrides_of(const SandboxOptions& options) {
  api::SandboxOverrides overrides{
      .name = options.name,
      .labels = parse_labels(options.labels),
      .lifetime = {.on_idle = parse_option<std::optional<Expiry>>("--on-idle", options.on_idle),
                   .activity = parse_option<std::optional<Activity>>("--activity", options.activity),
                   .on_deadline = parse_option<std::optional<Expiry>>("--on-deadline", options.on_deadline)}};
  if (options.idle_timeout) overrides.lifetime.idle_timeout_ms = parse_lifetime(*options.idle_timeout);
  if (options.ttl) overrides.lifetime.ttl_ms = parse_lifetime(*options.ttl);
  if (options.checkpoint_every)
    overrides.lifetime.checkpoint_every_ms = parse_lifetime(*options.checkpoint_every);
  if (options.token_budget) overrides.token_budget = parse_count(*options.token_budget);
  overrides.env = parse_env(options.env, options.env_files);
  if (options.policy || options.no_network) {
    overrides.policy = policy_of(options);
    return overrides;
  }
  // A fork inherits the lists that are not given.
  const policy::Spec rules = rules_in(options);
  if (!rules.allow.empty()) overrides.allow = rules.allow;
  if (!rules.secrets.empty()) overrides.secrets = rules.secrets;
  overrides.ask = rules.ask;
  overrides.deny = rules.deny;
  overrides.allow_provider_tools = rules.allow_provider_tools;
  overrides.host_ports = rules.host_ports;
  return overrides;
}

}  // namespace airlock::cli
