#include "cli/commands/overrides.h"

#include <unistd.h>

#include "base/os/files.h"
#include "base/units.h"
#include "cli/session/connect.h"

namespace airlock::cli {
namespace {

// [VAR=]NAME[@RULE]
json::object parse_binding(std::string_view text) {
  const auto [head, rule] = cut(text, '@');
  const auto [first, second] = cut(head, '=');
  json::object binding{{"name", second.value_or(first)}, {"env", first}};
  if (rule) binding["rules"] = json::array{json::string(*rule)};
  return binding;
}

// Only the lists that were given.
json::object rule_lists(const TraitOptions& options) {
  json::array secrets;
  for (const auto& secret : options.secrets) secrets.push_back(parse_binding(secret));
  json::object lists;
  for (const auto& [name, list] : json::object{{"allow", to_json(options.allow)},
                                               {"ask", to_json(options.ask)},
                                               {"deny", to_json(options.deny)},
                                               {"secrets", secrets}}) {
    if (!list.as_array().empty()) lists[name] = list;
  }
  return lists;
}

// By the text alone: a file in a repository that one has just cloned must not stand in for a saved policy.
json::object base_policy(const std::string& file_or_name) {
  const std::string extension = to_lower(Path(file_or_name).extension().native());
  const bool is_file = file_or_name == "-" || file_or_name.find('/') != std::string::npos ||
                       extension == ".toml" || extension == ".json";
  return is_file ? read_policy_file(file_or_name) : json::object{{"extends", file_or_name}};
}

}  // namespace

json::object read_policy_file(const std::string& file) {
  const std::string text = file == "-" ? read_all(STDIN_FILENO, kMiB) : read_file(file, kMiB);
  const std::string target =
      client::with_parameter("/v1/policy-files", "name", file == "-" ? "standard input" : file);
  return connect().upload("POST", target, [&](const ByteSink& sink) { sink(text); }).as_object();
}

json::object policy_body(const TraitOptions& options) {
  json::object body = options.policy ? base_policy(*options.policy) : json::object();
  for (const auto& [name, list] : rule_lists(options)) {
    json::array& items = body.emplace(name, json::array()).first->value().as_array();
    items.insert(items.end(), list.as_array().begin(), list.as_array().end());
  }
  if (options.allow_provider_tools) body["allow_provider_tools"] = true;
  return body;
}

json::object size_body(const SizeOptions& options) {
  json::object body;
  if (options.cpus) body["cpus"] = *options.cpus;
  if (options.memory) body["memory_mib"] = parse_size_mib(*options.memory);
  if (options.disk) body["disk_mib"] = parse_size_mib(*options.disk);
  return body;
}

json::object parse_labels(const Strings& labels) {
  json::object parsed;
  for (const auto& label : labels) parsed[cut(label, '=').before] = cut(label, '=').after.value_or("");
  return parsed;
}

int64_t parse_lifetime(const std::string& text) {
  return text == "0" || equal_ignoring_case(text, "never") ? 0 : parse_duration(text).count();
}

std::string with_labels(std::string target, const Strings& labels) {
  for (const auto& label : labels) target = client::with_parameter(target, "label", label);
  return target;
}

json::object traits_body(const TraitOptions& options) {
  json::object lifetime{{"on_idle", to_json(options.on_idle)},
                        {"activity", to_json(options.activity)},
                        {"on_deadline", to_json(options.on_deadline)}};
  if (options.idle_timeout) lifetime["idle_timeout_ms"] = parse_lifetime(*options.idle_timeout);
  if (options.ttl) lifetime["ttl_ms"] = parse_lifetime(*options.ttl);
  json::object body{
      {"name", to_json(options.name)}, {"labels", parse_labels(options.labels)}, {"lifetime", lifetime}};

  if (options.policy || options.no_network) {
    body["policy"] = policy_body(options);
  } else {
    for (const auto& [name, list] : rule_lists(options)) body[name] = list;
    if (options.allow_provider_tools) body["allow_provider_tools"] = true;
  }
  return body;
}

}  // namespace airlock::cli
