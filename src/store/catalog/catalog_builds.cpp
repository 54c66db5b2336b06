// The part of Catalog that concerns the logs of builds.
#include "store/catalog/catalog.h"
#include "store/catalog/rows.h"

namespace airlock::store {

void Catalog::save(const BuildRecord& build, const Sealed& log) {
  change(build.project, {}, [&] {
    // A later project of the same name must not read the log of one that was removed during the build.
    if (database_.query("SELECT 1 FROM projects WHERE name = ?", {build.project}).empty()) return;
    database_.query("INSERT INTO builds (project, id, record, log) VALUES (?, ?, ?, ?)",
                    {build.project, build.id, new_row(vault_, build), encode(log)});
    keep_newest(database_, "builds", "project = ?1", {build.project}, kKeptBuilds);
  });
}

Page<BuildRecord> Catalog::list_builds(const std::string& project, PageRequest page) {
  return page_of<BuildRecord>(database_, vault_, "builds", "project = ?", {project}, page);
}

std::optional<std::pair<BuildRecord, Sealed>> Catalog::find_build(const std::string& project,
                                                                  const std::string& id) {
  const auto rows =
      database_.query("SELECT record, log FROM builds WHERE project = ? AND id = ?", {project, id});
  if (rows.empty()) return std::nullopt;
  return std::pair(first_record<BuildRecord>(rows, vault_).value(), decode<Sealed>(rows[0].at(1)));
}

}  // namespace airlock::store
