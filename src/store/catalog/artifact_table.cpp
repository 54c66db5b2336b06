#include "store/catalog/artifact_table.h"

#include "store/catalog/rows.h"

namespace airlock::store {
namespace {

constexpr std::string_view kPacksLock = "packs";

}  // namespace

void ArtifactTable::begin_pack(const PackName& pack) {
  database_.query("INSERT INTO packs VALUES (?, ?, now_ms()) ON CONFLICT DO NOTHING",
                  {pack.id, pack.project});
}

void ArtifactTable::add(const Artifact& artifact, const std::optional<std::string>& digest) {
  std::vector<std::string> packs;
  packs.reserve(artifact.chain.size() + artifact.files.size());
  for (const auto& pack : artifact.chain) packs.push_back(pack.id);
  for (const auto& [name, file] : artifact.files) {
    if (std::ranges::count(packs, file.pack.id) == 0) packs.push_back(file.pack.id);
  }
  const std::string list = join(packs, ",");
  database_.transaction(kPacksLock, [&] {
    if (database_
            .query("INSERT INTO artifacts VALUES (?, ?, ?, now_ms()) ON CONFLICT DO NOTHING RETURNING id",
                   {artifact.id, nullable(digest), encode(artifact)})
            .empty())
      return;
    const auto linked = database_.query(
        "INSERT INTO artifact_packs SELECT ?, id FROM packs WHERE id = ANY(string_to_array(?, ',')) AND NOT "
        "is_condemned RETURNING pack",
        {artifact.id, list});
    if (linked.size() != packs.size())
      fail(Code::bucket_failed, "a part of the upload was collected before the upload had ended: try again");
  });
}

std::optional<Artifact> ArtifactTable::find(const std::string& id) {
  return first_record<Artifact>(
      database_.query("UPDATE artifacts SET used_at = now_ms() WHERE id = ? RETURNING record", {id}));
}

std::optional<Artifact> ArtifactTable::find_by_digest(const std::string& digest) {
  const auto rows =
      database_.query("SELECT id FROM artifacts WHERE digest = ? ORDER BY used_at DESC LIMIT 1", {digest});
  return rows.empty() ? std::nullopt : find(rows[0].at(0));
}

std::vector<PackName> ArtifactTable::condemn_unused(Duration unused_for) {
  // In batches and with no lock, so that uploads need not wait. The foreign keys refuse a use that comes at
  // the same moment.
  while (!database_
              .query("DELETE FROM artifacts WHERE id IN (SELECT id FROM artifacts WHERE used_at < (SELECT "
                     "now_ms() - ?) AND NOT EXISTS (SELECT 1 FROM artifact_uses WHERE artifact = "
                     "artifacts.id) AND NOT EXISTS (SELECT 1 FROM audit_chunks WHERE artifact = "
                     "artifacts.id) LIMIT 10000 FOR UPDATE SKIP LOCKED) RETURNING id",
                     {unused_for.count()})
              .empty()) {
  }
  const auto candidates = database_.query(
      "SELECT id FROM packs WHERE created_at < (SELECT now_ms() - ?) AND NOT EXISTS (SELECT 1 FROM "
      "artifact_packs WHERE pack = packs.id) LIMIT 1000",
      {unused_for.count()});
  std::vector<std::string> ids;
  ids.reserve(candidates.size());
  for (const auto& row : candidates) ids.push_back(row.at(0));
  std::vector<PackName> packs;
  database_.transaction(kPacksLock, [&] {
    for (const auto& row : database_.query(
             "UPDATE packs SET is_condemned = true WHERE id = ANY(string_to_array(?, ',')) AND NOT EXISTS "
             "(SELECT 1 FROM artifact_packs WHERE pack = packs.id) RETURNING project, id",
             {join(ids, ",")}))
      packs.push_back({row.at(0), row.at(1)});
  });
  return packs;
}

void ArtifactTable::forget_pack(const PackName& pack) {
  database_.query("DELETE FROM packs WHERE id = ?", {pack.id});
}

}  // namespace airlock::store
