#include "cli/traits.h"

#include "base/units.h"
#include "client/client.h"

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

}  // namespace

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

  json::array secrets;
  for (const auto& secret : options.secrets) secrets.push_back(parse_binding(secret));
  if (!secrets.empty() || options.no_network) body["secrets"] = secrets;
  if (!options.allow.empty() || options.no_network) body["allow"] = to_json(options.allow);
  return body;
}

}  // namespace airlock::cli
