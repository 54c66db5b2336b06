// Keeps the records that a gateway reports. Traffic is recorded or it is not forwarded: while the log is full
// or cannot be written, this refuses all that would leave.
#pragma once

#include <deque>

#include "audit/journal.h"
#include "audit/repeats.h"
#include "base/async/task.h"
#include "wire/gateway.h"

namespace airlock::shim {

class AuditSpool {
 public:
  // Until this is called there is no log, and so no traffic.
  void record_into(const Path& file);
  void set_limit(uint64_t bytes);

  // Throws bad_peer for what no gateway may report. The record is written by the next write_taken().
  void take(wire::Report report);
  // Under load, many records then share a few system calls.
  void write_taken();
  // Why nothing may leave now. With the id of a record, that must be in the journal too.
  std::optional<Error> obstacle(std::optional<uint64_t> record = {}) const;
  // Records what was under way when the gateway ended.
  void close_unfinished();

  // Writes counts and what could not be written before, and compresses segments. It never returns.
  Task<> keep_up();

 private:
  struct Unwritten {
    std::optional<uint64_t> id;  // In the journal.
    std::string line;
  };

  bool is_full() const { return segment_bytes_ >= limit_bytes_; }
  bool has_chores() const;
  Task<> do_chores();
  void begin(uint64_t id, AuditRecord record);
  void write_begun();
  void finish(uint64_t id, AuditRecord record);
  void queue_counts();
  void write_queued();

  std::optional<audit::Log> log_;
  std::optional<audit::Journal> journal_;
  audit::Repeats repeats_;
  audit::Journal::Entries begun_;  // Not yet in the journal.
  std::deque<Unwritten> queue_;
  std::optional<std::string> write_failure_;
  uint64_t limit_bytes_ = wire::kDefaultAuditLimit;
  uint64_t segment_bytes_ = 0;
  bool has_noted_full_ = false;
  bool has_new_segment_ = false;
  Condition chore_added_;
};

}  // namespace airlock::shim
