// The files that a shim keeps for the daemon. The guest decides how much is written, so each has a bound.
#pragma once

#include "base/stream.h"
#include "wire/gateway.h"

namespace airlock::shim {

// Copies a pipe to a file until the pipe ends. The file keeps the latest output, and a flood is slowed down.
// `observe`, if there is one, sees each piece.
Task<> spool_output(Fd pipe, Path file, std::function<void(std::string_view)> observe = {});

// One JSON record a line. Past its bound it notes once that records are being dropped.
class AuditSpool {
 public:
  explicit AuditSpool(const Path& file);
  // Throws bad_peer for what no gateway may report.
  void take(wire::Report report);
  // Records what was under way when the gateway ended.
  void close_unfinished();

 private:
  void append(wire::AuditRecord record);

  std::map<uint64_t, wire::AuditRecord> unfinished_;
  Fd file_;
  uint64_t forwarded_bytes_ = 0;
  uint64_t other_bytes_ = 0;
};

}  // namespace airlock::shim
