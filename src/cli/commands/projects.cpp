// Projects, and the API keys that belong to them.
#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

enum class Unit : uint8_t { count, mib };

api::LimitChange parse_limit(std::string_view option, const OptionalString& text, Unit unit) {
  if (!text) return {};
  if (equal_ignoring_case(*text, "none")) return api::LimitChange(std::in_place, std::nullopt);
  const auto count = parse_integer<uint32_t>(*text);
  if (unit == Unit::mib && count != 0) return api::LimitChange(std::in_place, parse_size_mib(*text));
  if (!count) fail(Code::invalid_request, "{} takes a whole number or 'none', not {}", option, quote(*text));
  return api::LimitChange(std::in_place, *count);
}

api::QuotaChange quota_of(const QuotaOptions& options) {
  return {parse_limit("--sandboxes", options.sandboxes, Unit::count),
          parse_limit("--cpus", options.cpus, Unit::count),
          parse_limit("--memory", options.memory, Unit::mib), parse_limit("--disk", options.disk, Unit::mib)};
}

// Such as "2G/16G", or "2G" where there is no limit.
std::string usage_text(uint64_t used, std::optional<uint64_t> limit, Unit unit) {
  const auto amount = [&](uint64_t value) {
    return unit == Unit::mib ? format_mib(value) : std::to_string(value);
  };
  return amount(used) + (limit ? "/" + amount(*limit) : "");
}

}  // namespace

void create_project(const std::string& name, const QuotaOptions& quota) {
  print_line(connect().call(api::kCreateProject(), {name, quota_of(quota)}).name);
}

void update_project(const std::string& name, const QuotaOptions& quota) {
  connect().call(api::kUpdateProject(name), {quota_of(quota)});
}

void list_projects(const ListOptions& format) {
  const auto to_row = [](const api::Project& project) -> Strings {
    return {project.name,
            usage_text(project.usage.sandboxes, project.quota.sandboxes, Unit::count),
            usage_text(project.usage.cpus, project.quota.cpus, Unit::count),
            usage_text(project.usage.memory_mib, project.quota.memory_mib, Unit::mib),
            usage_text(project.usage.disk_mib, project.quota.disk_mib, Unit::mib),
            project.ceiling ? "yes" : "no"};
  };
  print_list<api::Project>(connect().list(api::kListProjects()), format,
                           {"NAME", "SANDBOXES", "CPUS", "MEMORY", "DISK", "CEILING"}, to_row);
}

void inspect_project(const std::string& name) {
  print_json(connect().open(api::kGetProject(name)).read_json());
}

void create_key(const KeyOptions& options) {
  const api::CreateKey body{options.name, options.role, options.can_approve,
                            parse_lifetime(options.ttl.value_or("never"))};
  print_line(connect().call(api::kCreateKey(), body).key);
}

void list_keys(const ListOptions& format) {
  const auto to_row = [](const api::Key& key) -> Strings {
    return {key.id,
            text_of(key.name),
            key.project,
            key.role.str(),
            key.created_at.str(),
            key.can_approve ? "yes" : "no",
            text_of(key.expires_at),
            text_of(key.last_used_at)};
  };
  print_list<api::Key>(connect().list(api::kListKeys()), format,
                       {"ID", "NAME", "PROJECT", "ROLE", "CREATED", "APPROVES", "EXPIRES", "LAST USED"},
                       to_row);
}

}  // namespace airlock::cli
