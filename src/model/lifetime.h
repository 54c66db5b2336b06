// When a sandbox's time is up. There is no I/O here.
#pragma once

#include "base/clock.h"
#include "model/sandbox.h"

namespace airlock {

// What is absent stays as it is. Giving `ttl_ms` again renews the deadline.
struct LifetimeChange {
  std::optional<int64_t> idle_timeout_ms;
  std::optional<Expiry> on_idle;
  std::optional<Activity> activity;
  std::optional<int64_t> ttl_ms;
  std::optional<Expiry> on_deadline;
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
