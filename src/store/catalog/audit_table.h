// A cluster's audit logs. Each is a row of chunks, which hosts add at its end. Calls block.
#pragma once

#include <map>

#include "base/clock.h"
#include "base/error.h"
#include "store/catalog/database.h"

namespace airlock::store {

struct AuditChunk {
  std::string id;
  std::string log;    // A sandbox's id, or empty for the project's own log.
  int64_t start = 0;  // In the log.
  int64_t bytes = 0;
  int64_t stored_bytes = 0;
  // A short chunk is in the catalog, and a long one is an artifact.
  std::optional<std::string> sealed;
  std::optional<std::string> artifact;
};

struct AuditLogRow {
  int64_t serial = 0;  // No other log ever has it.
  int64_t bytes = 0;
  int64_t stored_bytes = 0;
  std::string owner;  // What note_removal() was given.
};

class AuditTable {
 public:
  explicit AuditTable(Database& database) : database_(database) {}

  // Leaves out those that it has already. Returns what each log then takes up.
  std::map<std::string, int64_t> append(const std::string& project, const std::vector<AuditChunk>& chunks);
  std::optional<AuditLogRow> find(const std::string& project, const std::string& log);
  // The next few chunks, from the one that starts at `offset`.
  std::vector<AuditChunk> chunks_from(int64_t serial, int64_t offset);
  // Where a chunk starts that is about so many bytes before the log's end.
  int64_t start_of_last(const AuditLogRow& log, int64_t bytes);
  std::vector<std::string> logs_written_since(const std::string& project, int64_t time);

  void note_removal(const std::string& project, const std::string& log,
                    const std::optional<std::string>& name, const std::string& owner);
  // The latest of that name.
  std::optional<std::string> find_removed(const std::string& project, const std::string& id_or_name);
  void set_aside(const std::string& project);
  // Removes the logs whose sandboxes were removed so long ago.
  void prune(Duration retention);

 private:
  Database& database_;
};

}  // namespace airlock::store
