#include "store/catalog/footprints.h"

namespace airlock::store {
namespace {

Footprint footprint_in(const std::vector<Database::Row>& rows) {
  if (rows.empty()) return {};
  const auto column = [&](size_t index) { return static_cast<uint64_t>(integer_at(rows[0], index)); };
  return {.sandboxes = column(0), .cpus = column(1), .memory_mib = column(2), .disk_mib = column(3)};
}

// The amounts of `after` less those of `before` follow the leading values.
Database::Values with_amounts(Database::Values values, const Footprint& after, const Footprint& before = {}) {
  for (const auto amount :
       {&Footprint::sandboxes, &Footprint::cpus, &Footprint::memory_mib, &Footprint::disk_mib})
    values.emplace_back(static_cast<int64_t>(after.*amount - before.*amount));
  return values;
}

void add_to_usage(Database& database, const std::string& project, const Footprint& after,
                  const Footprint& before) {
  database.query(
      "INSERT INTO project_usage AS old VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (project) DO UPDATE SET "
      "sandboxes = old.sandboxes + ?2, cpus = old.cpus + ?3, memory_mib = old.memory_mib + ?4, disk_mib = "
      "old.disk_mib + ?5",
      with_amounts({project}, after, before));
}

void check_quota(Database& database, const std::string& name, const Footprint& held,
                 const Footprint& wanted) {
  const auto rows = database.query("SELECT record FROM projects WHERE name = ?", {name});
  // The quota can be read in a sealed row too.
  const Quota quota = decode<ProjectRecord>(rows.at(0).at(0)).quota;
  if (quota.sandboxes || quota.cpus || quota.memory_mib || quota.disk_mib)
    require_within_quota({.name = name, .quota = quota}, stored_usage(database, name), held, wanted);
}

}  // namespace

void store_footprint(Database& database, const std::string& project, const std::string& owner,
                     const Footprint& wanted, QuotaCheck check) {
  const Footprint held = footprint_in(database.query(
      "SELECT sandboxes, cpus, memory_mib, disk_mib FROM footprints WHERE project = ? AND owner = ?",
      {project, owner}));
  if (with_amounts({}, held) == with_amounts({}, wanted)) return;
  if (check == QuotaCheck::enforce) check_quota(database, project, held, wanted);
  database.query(
      "INSERT INTO footprints VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (project, owner) DO UPDATE SET "
      "sandboxes = ?3, cpus = ?4, memory_mib = ?5, disk_mib = ?6",
      with_amounts({project, owner}, wanted));
  add_to_usage(database, project, wanted, held);
}

void remove_footprint(Database& database, const std::string& project, const std::string& owner) {
  const auto rows = database.query(
      "DELETE FROM footprints WHERE project = ? AND owner = ? RETURNING sandboxes, cpus, memory_mib, "
      "disk_mib",
      {project, owner});
  add_to_usage(database, project, {}, footprint_in(rows));
}

Footprint stored_usage(Database& database, const std::string& project) {
  return footprint_in(database.query(
      "SELECT sandboxes, cpus, memory_mib, disk_mib FROM project_usage WHERE project = ?", {project}));
}

}  // namespace airlock::store
