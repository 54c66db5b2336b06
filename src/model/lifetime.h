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
};
BOOST_DESCRIBE_STRUCT(LifetimeChange, (), (idle_timeout_ms, on_idle, activity, ttl_ms, on_deadline))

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

}  // namespace airlock
