// Projects, and the API keys that belong to them.
#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

std::string project_path(const std::string& name) { return "/v1/projects/" + percent_encode(name); }

json::object quota_body(const QuotaOptions& options) {
  json::object quota;
  const auto add = [&](std::string_view field, const OptionalString& text) {
    if (!text) return;
    const auto count = parse_integer<uint32_t>(*text);
    if (equal_ignoring_case(*text, "none")) {
      quota[field] = nullptr;
    } else if (field.ends_with("_mib") && count != 0) {
      quota[field] = parse_size_mib(*text);
    } else if (count) {
      quota[field] = *count;
    } else {
      fail(Code::invalid_request, "--{} takes a whole number or 'none', not {}", field, quote(*text));
    }
  };
  add("sandboxes", options.sandboxes);
  add("cpus", options.cpus);
  add("memory_mib", options.memory);
  add("disk_mib", options.disk);
  return quota;
}

// Such as "2G/16G", or "2G" where there is no limit.
std::string usage_text(const json::value& project, std::string_view field) {
  const auto amount = [&](std::string_view part) {
    const uint64_t value = number_of(project.at(part), field);
    return field.ends_with("_mib") ? format_mib(value) : std::to_string(value);
  };
  return amount("usage") + (project.at("quota").at(field).is_null() ? "" : "/" + amount("quota"));
}

}  // namespace

void create_project(const std::string& name, const QuotaOptions& quota) {
  print_line(text_of(
      connect().call("POST", "/v1/projects", json::object{{"name", name}, {"quota", quota_body(quota)}}),
      "name"));
}

void update_project(const std::string& name, const QuotaOptions& quota) {
  connect().call("PATCH", project_path(name), json::object{{"quota", quota_body(quota)}});
}

void list_projects(const ListOptions& format) {
  print_list(connect().list("/v1/projects"), format,
             {"NAME", "SANDBOXES", "CPUS", "MEMORY", "DISK", "CEILING"},
             [](const json::value& project) -> Strings {
               return {text_of(project, "name"),        usage_text(project, "sandboxes"),
                       usage_text(project, "cpus"),     usage_text(project, "memory_mib"),
                       usage_text(project, "disk_mib"), project.at("ceiling").is_null() ? "no" : "yes"};
             });
}

void inspect_project(const std::string& name) { print_json(connect().call("GET", project_path(name))); }

void create_key(const KeyOptions& options) {
  const json::object body{{"name", to_json(options.name)},
                          {"role", options.role},
                          {"can_approve", options.can_approve},
                          {"ttl_ms", parse_lifetime(options.ttl.value_or("never"))}};
  print_line(text_of(connect().call("POST", "/v1/keys", body), "key"));
}

void list_keys(const ListOptions& format) {
  print_list(connect().list("/v1/keys"), format,
             {"ID", "NAME", "PROJECT", "ROLE", "CREATED", "APPROVES", "EXPIRES", "LAST USED"},
             [](const json::value& key) -> Strings {
               return {text_of(key, "id"),         text_of(key, "name"),
                       text_of(key, "project"),    text_of(key, "role"),
                       text_of(key, "created_at"), key.at("can_approve") == true ? "yes" : "no",
                       text_of(key, "expires_at"), text_of(key, "last_used_at")};
             });
}

}  // namespace airlock::cli
