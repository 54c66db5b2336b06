// Audit logs, as files of JSON Lines. Each sandbox has one, which its shims and the daemon both append to and
// which outlives it. Each project has one more, for what concerns no single sandbox.
#pragma once

#include <set>
#include <vector>

#include "base/async.h"
#include "base/fd.h"
#include "sandbox/actor.h"

namespace airlock::sandbox {

// The calls that are not tasks block.
class AuditLogs {
 public:
  // `retention` is how long the log of a removed sandbox is kept; 0 is for ever.
  AuditLogs(Path folder, Duration retention) : folder_(std::move(folder)), retention_(retention) {}

  // An empty id is the project's own log, here and below.
  Path file(const std::string& project, const std::string& id) const;
  void create(const std::string& project, const std::string& id) const;
  // A record that cannot be written is reported, and stops nothing: a full disk must not lock people out.
  Task<> append(std::string project, std::vector<std::string> ids, AuditRecord record) const;

  // From now on it can be found by that name, until another sandbox of the name is removed.
  void note_removal(const std::string& project, const std::string& id,
                    const std::optional<std::string>& name) const;
  std::optional<Path> find_removed(const std::string& project, const std::string& id_or_name) const;
  // A later project of the same name must not read them.
  void set_aside(const std::string& project) const;
  void prune(const std::set<std::string>& living_ids) const;

 private:
  Path folder_;
  Duration retention_;
};

// About the most that one page of any list holds.
inline constexpr size_t kPageBytes = size_t{4} << 20;

class AuditReader {
 public:
  // `offset` is 0 or an earlier offset().
  AuditReader(const Path& file, int64_t offset);

  // Each record is a line of JSON. None means that there are no more for now.
  Task<std::vector<std::string>> read(size_t limit);
  int64_t offset() const { return offset_; }
  // Returns when records may have been added since the last read.
  Task<> wait_for_more();

 private:
  Fd file_;
  int64_t offset_;
  off_t seen_size_ = -1;
};

}  // namespace airlock::sandbox
