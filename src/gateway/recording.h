#pragma once

#include "gateway/uplink.h"

namespace airlock::gateway {

// An audit record that is sent when this is destroyed, however that comes about.
class Recording {
 public:
  Recording(Uplink& uplink, AuditRecord record);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  AuditRecord* operator->() { return &record_; }
  AuditRecord& operator*() { return record_; }
  // Await this before its first byte leaves. It throws if the record cannot be kept.
  Task<> note_forwarded();
  // Call this before a lookup or a dial. The shim makes neither while it has a record that it could not keep.
  void note_begun() { uplink_.report(id_, /*finished=*/false, record_); }
  // A refusal marks it as denied, and another error as failed. Without this call it says that it was cut off.
  void conclude(const std::optional<Error>& error);

 private:
  Uplink& uplink_;
  uint64_t id_ = uplink_.new_id();
  AuditRecord record_;
  SteadyClock::time_point started_ = SteadyClock::now();
  bool concluded_ = false;
};

}  // namespace airlock::gateway
