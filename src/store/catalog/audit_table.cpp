#include "store/catalog/audit_table.h"

namespace airlock::store {

std::map<std::string, int64_t> AuditTable::append(const std::string& project,
                                                  const std::vector<AuditChunk>& chunks) {
  std::map<std::string, int64_t> stored_bytes;
  database_.transaction("audit " + project, [&] {
    for (const auto& chunk : chunks) {
      const auto rows = database_.query(
          "WITH log AS (INSERT INTO audit_logs AS old (project, id, bytes, stored_bytes, written_at) SELECT "
          "?1, ?2, ?3, ?4, now_ms() WHERE NOT EXISTS (SELECT 1 FROM audit_chunks WHERE id = ?5) ON CONFLICT "
          "(project, id) DO UPDATE SET bytes = old.bytes + ?3, stored_bytes = old.stored_bytes + ?4, "
          "written_at = now_ms() RETURNING seq, bytes, stored_bytes), added AS (INSERT INTO audit_chunks "
          "SELECT ?5, seq, bytes - ?3, ?3, ?6::TEXT, ?7::TEXT FROM log) SELECT stored_bytes FROM log",
          {project, chunk.log, chunk.bytes, chunk.stored_bytes, chunk.id, nullable(chunk.sealed),
           nullable(chunk.artifact)});
      if (!rows.empty()) stored_bytes[chunk.log] = integer_at(rows[0], 0);
    }
  });
  return stored_bytes;
}

std::optional<AuditLogRow> AuditTable::find(const std::string& project, const std::string& log) {
  const auto rows = database_.query(
      "SELECT seq, bytes, stored_bytes, owner FROM audit_logs WHERE project = ? AND id = ?", {project, log});
  if (rows.empty()) return std::nullopt;
  return AuditLogRow{integer_at(rows[0], 0), integer_at(rows[0], 1), integer_at(rows[0], 2), rows[0].at(3)};
}

std::vector<AuditChunk> AuditTable::chunks_from(int64_t serial, int64_t offset) {
  std::vector<AuditChunk> chunks;
  for (const auto& row : database_.query("SELECT id, start, bytes, sealed, artifact FROM audit_chunks WHERE "
                                         "log = ? AND start >= ? ORDER BY start LIMIT 256",
                                         {serial, offset})) {
    AuditChunk& chunk = chunks.emplace_back(
        AuditChunk{.id = row.at(0), .start = integer_at(row, 1), .bytes = integer_at(row, 2)});
    (row.at(3).empty() ? chunk.artifact : chunk.sealed) = row.at(3) + row.at(4);
  }
  return chunks;
}

int64_t AuditTable::start_of_last(const AuditLogRow& log, int64_t bytes) {
  return integer_at(database_
                        .query("SELECT max(start) FROM audit_chunks WHERE log = ? AND start <= ?",
                               {log.serial, log.bytes - bytes})
                        .at(0),
                    0);
}

std::vector<std::string> AuditTable::logs_written_since(const std::string& project, int64_t time) {
  std::vector<std::string> ids;
  for (const auto& row :
       database_.query("SELECT id FROM audit_logs WHERE project = ? AND written_at >= ?", {project, time}))
    ids.push_back(row.at(0));
  std::ranges::sort(ids);
  return ids;
}

void AuditTable::note_removal(const std::string& project, const std::string& log,
                              const std::optional<std::string>& name, const std::string& owner) {
  database_.query(
      "INSERT INTO audit_logs (project, id, written_at, removed_at, name, owner) VALUES (?, ?, now_ms(), "
      "now_ms(), ?, ?) ON CONFLICT (project, id) DO UPDATE SET removed_at = excluded.removed_at, name = "
      "excluded.name, owner = excluded.owner",
      {project, log, nullable(name), owner});
}

std::optional<std::string> AuditTable::find_removed(const std::string& project,
                                                    const std::string& id_or_name) {
  const auto rows = database_.query(
      "SELECT id FROM audit_logs WHERE project = ?1 AND id != '' AND (id = ?2 OR name = ?2) ORDER BY "
      "removed_at DESC LIMIT 1",
      {project, id_or_name});
  return rows.empty() ? std::nullopt : std::optional(rows[0].at(0));
}

// No project's name starts with a dot.
void AuditTable::set_aside(const std::string& project) {
  database_.query("UPDATE audit_logs SET project = ? WHERE project = ?",
                  {fmt::format(".{}-{}", project, now_ms()), project});
}

void AuditTable::prune(Duration retention) {
  while (!database_
              .query("DELETE FROM audit_logs WHERE seq IN (SELECT seq FROM audit_logs WHERE removed_at < "
                     "(SELECT now_ms() - ?) LIMIT 10000) RETURNING seq",
                     {retention.count()})
              .empty()) {
  }
}

}  // namespace airlock::store
