// bubblewrap ties a jail's life to its parent's only in its last step. If the parent dies before that, the
// half-made jail waits for ever, or runs its program with no owner. A watchdog covers that time: it is a
// process that leads the jail's process group, and kills the whole group when its owner has gone.
#pragma once

#include "base/os/process.h"

namespace airlock::jail {

// The owning process must have only one thread. Destroying this kills the group, unless it was dismissed.
class StartWatchdog {
 public:
  StartWatchdog();
  StartWatchdog(const StartWatchdog&) = delete;
  StartWatchdog& operator=(const StartWatchdog&) = delete;
  ~StartWatchdog();

  // For a forked child, before its exec.
  void join_group() const;
  // Ends the watchdog alone.
  void dismiss() { process_.reset(); }

 private:
  // The watchdog acts when the last copy of this closes. A forked child keeps its copy until its exec, by
  // which time it is in the group.
  Fd lifeline_;
  pid_t group_ = 0;
  std::optional<Process> process_;
};

}  // namespace airlock::jail
