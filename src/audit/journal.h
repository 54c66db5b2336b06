// The records of traffic that is under way. A log gets a request's record only when the request ends, so a
// shim writes it here before any of it leaves. If the shim is killed, whoever next opens the log moves the
// record there.
#pragma once

#include <map>
#include <span>

#include "audit/log.h"

namespace airlock::audit {

// All of its calls block, briefly: nothing waits for the disk.
class Journal {
 public:
  explicit Journal(const Log& log) : folder_(log.folder()) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  using Entries = std::vector<std::pair<uint64_t, AuditRecord>>;

  // Throws if they cannot be written, and then does not have the records.
  void add(Entries entries);
  // Call this once the finished records are in the log.
  void remove(std::span<const uint64_t> ids) noexcept;
  const std::map<uint64_t, AuditRecord>& records() const { return records_; }

 private:
  void start_new_file();
  void write(const std::string& lines);

  Path folder_;
  Path path_;
  Fd file_;  // Its lock shows that its shim lives.
  uint64_t bytes_ = 0;
  std::map<uint64_t, AuditRecord> records_;
};

// Moves what dead shims have left in their journals to the log.
void recover_journals(const Log& log);

}  // namespace airlock::audit
