// The shim's view of its host's lease. wire::ExtendHostLease describes it.
#pragma once

#include "base/async/task.h"

namespace airlock::shim {

class HostLease {
 public:
  // Never, on a host that is in no cluster.
  bool has_ended() const { return deadline_ && boot_clock_ms() >= *deadline_; }

  void extend(int64_t deadline) {
    deadline_ = std::max(deadline, deadline_.value_or(0));
    extended_.notify_all();
  }

  Task<> wait_for_end() {
    while (!deadline_) co_await extended_.wait();
    // The timer's clock stands still while the machine sleeps, so it is not trusted for long.
    while (!has_ended()) co_await sleep_for(std::min<Duration>(Duration(*deadline_ - boot_clock_ms()), 5s));
  }

  Task<> wait_for_extension() {
    while (has_ended()) co_await extended_.wait();
  }

 private:
  std::optional<int64_t> deadline_;
  Condition extended_;
};

}  // namespace airlock::shim
