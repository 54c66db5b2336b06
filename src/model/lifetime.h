// When a sandbox's time is up. There is no I/O here.
#pragma once

#include "base/clock.h"
#include "model/sandbox.h"

namespace airlock {

// What is absent stays as it is. Giving `ttl_ms` again renews the deadline.
struct LifetimeChange {
  std::optional<int64_t> idle_timeout_ms;  // 0 is never. A new sandbox has 15 minutes. {"minimum": 0}
  std::optional<Expiry> on_idle;           // A new sandbox has `suspend`.
  std::optional<Activity> activity;        // With `traffic`, running commands do not keep the sandbox awake.
  // Sets the deadline this long from now. 0 is no deadline, as a new sandbox has. {"minimum": 0}
  std::optional<int64_t> ttl_ms;
  std::optional<Expiry> on_deadline;  // A new sandbox has `suspend`.
  // Takes a snapshot this often while the sandbox runs, and keeps the latest. 0 is never, as a new sandbox
  // has. {"minimum": 0}
  std::optional<int64_t> checkpoint_every_ms;
};
BOOST_DESCRIBE_STRUCT(LifetimeChange, (),
                      (idle_timeout_ms, on_idle, activity, ttl_ms, on_deadline, checkpoint_every_ms))

// Throws invalid_request.
Lifetime changed(Lifetime lifetime, const LifetimeChange& change, int64_t now);

struct Due {
  Duration in;  // 0 or less if it is due now.
  Expiry action;
  bool for_idleness;
};

// The first thing that will happen to a sandbox that is left alone. A removal comes before a suspend if both
// are overdue.
std::optional<Due> next_due(const SandboxRecord& sandbox, Duration idle_for, int64_t now);

// Whether a daemon has to keep a clock in memory for it even while it has no guest.
bool needs_timer(const SandboxRecord& sandbox);
// When a daemon next has to look at a sandbox that has no guest, if ever.
std::optional<int64_t> due_time_of(const SandboxRecord& sandbox, int64_t now);

}  // namespace airlock
