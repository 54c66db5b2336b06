// The records of traffic that is under way. A log gets a request's record only when the request ends, so a
// shim writes it here before any of it leaves. If the shim is killed, whoever next opens the log moves the
// record there.
#pragma once

#include <map>

#include "audit/log.h"

namespace airlock::audit {

// All of its calls block, briefly: nothing waits for the disk.
class Journal {
 public:
  explicit Journal(const Log& log) : folder_(log.folder()) {}
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  // Throws if it cannot be written, and then does not have the record.
  void add(uint64_t id, const AuditRecord& record);
  // Call this once the finished record is in the log.
  void remove(uint64_t id) noexcept;
  const std::map<uint64_t, AuditRecord>& records() const { return records_; }

 private:
  void start_new_file();
  void write(const std::string& line);

  Path folder_;
  Path path_;
  Fd file_;  // Its lock shows that its shim lives.
  uint64_t bytes_ = 0;
  std::map<uint64_t, AuditRecord> records_;
};

// Moves what dead shims have left in their journals to the log.
void recover_journals(const Log& log);

}  // namespace airlock::audit
