// Decides when one guest must stop writing to a disk that is filling up. There is no I/O here.
//
// The more a guest has written lately, the more free space it must leave. So the fastest writer stops first,
// and the space that it leaves goes to the others, with no need for guests to know of each other.
#pragma once

#include "base/clock.h"
#include "base/units.h"

namespace airlock::disk {

// No guest writes with less free space than this. It covers writes that have been let through and not yet
// made, and the filesystem's own needs.
inline constexpr uint64_t kLeastFreeBytes = 128 * kMiB;
// With this much free space every guest may write.
inline constexpr uint64_t kAmpleFreeBytes = 512 * kMiB;

class WriteBudget {
 public:
  // The free space without which the guest may not write that much.
  uint64_t free_bytes_needed(uint64_t bytes, SteadyClock::time_point now) const;
  void record(uint64_t bytes, SteadyClock::time_point now);
  // A guest's writes are forgotten only while it runs. Otherwise a pause would renew its share.
  void skip(Duration paused_for) { updated_ += paused_for; }

 private:
  double recent_bytes(SteadyClock::time_point now) const;

  double recent_bytes_ = 0;
  SteadyClock::time_point updated_;
};

}  // namespace airlock::disk
