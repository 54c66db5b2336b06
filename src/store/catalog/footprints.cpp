#include "store/catalog/footprints.h"

namespace airlock::store {
namespace {

Footprint sum_where(Database& database, const std::string& condition,
                    const std::vector<Database::Value>& values) {
  const auto rows = database.query(
      "SELECT sum(sandboxes), sum(cpus), sum(memory_mib), sum(disk_mib) FROM footprints WHERE " + condition,
      values);
  const auto column = [&](size_t i) { return parse_integer<uint64_t>(rows.at(0).at(i)).value_or(0); };
  return {.sandboxes = column(0), .cpus = column(1), .memory_mib = column(2), .disk_mib = column(3)};
}

void check_quota(Database& database, const std::string& name, const std::string& owner,
                 const Footprint& wanted) {
  const auto rows = database.query("SELECT record FROM projects WHERE name = ?", {name});
  const auto project = decode<ProjectRecord>(rows.at(0).at(0));
  const Quota& quota = project.quota;
  if (!quota.sandboxes && !quota.cpus && !quota.memory_mib && !quota.disk_mib) return;
  require_within_quota(project, stored_usage(database, name),
                       sum_where(database, "project = ? AND owner = ?", {name, owner}), wanted);
}

}  // namespace

void store_footprint(Database& database, const std::string& project, const std::string& owner,
                     const Footprint& wanted, QuotaCheck check) {
  if (check == QuotaCheck::enforce) check_quota(database, project, owner, wanted);
  std::vector<Database::Value> values{project, owner};
  for (const uint64_t amount : {wanted.sandboxes, wanted.cpus, wanted.memory_mib, wanted.disk_mib})
    values.emplace_back(static_cast<int64_t>(amount));
  database.query("INSERT OR REPLACE INTO footprints VALUES (?, ?, ?, ?, ?, ?)", values);
}

void remove_footprint(Database& database, const std::string& project, const std::string& owner) {
  database.query("DELETE FROM footprints WHERE project = ? AND owner = ?", {project, owner});
}

Footprint stored_usage(Database& database, const std::string& project) {
  return sum_where(database, "project = ?", {project});
}

}  // namespace airlock::store
