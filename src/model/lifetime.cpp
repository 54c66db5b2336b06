#include "model/lifetime.h"

#include <algorithm>

#include "model/validation.h"

namespace airlock {

Lifetime changed(Lifetime lifetime, const LifetimeChange& change, int64_t now) {
  lifetime.idle_timeout_ms = change.idle_timeout_ms.value_or(lifetime.idle_timeout_ms);
  lifetime.on_idle = change.on_idle.value_or(lifetime.on_idle);
  lifetime.activity = change.activity.value_or(lifetime.activity);
  lifetime.ttl_ms = change.ttl_ms.value_or(lifetime.ttl_ms);
  lifetime.on_deadline = change.on_deadline.value_or(lifetime.on_deadline);
  lifetime.checkpoint_every_ms = change.checkpoint_every_ms.value_or(lifetime.checkpoint_every_ms);
  validate_duration("checkpoint_every_ms", lifetime.checkpoint_every_ms);
  validate_duration("idle_timeout_ms", lifetime.idle_timeout_ms);
  validate_duration("ttl_ms", lifetime.ttl_ms);
  // A deadline that has had its effect must not turn into a removal unawares.
  if (change.ttl_ms || (change.on_deadline && lifetime.deadline <= now))
    lifetime.deadline = lifetime.ttl_ms > 0 ? std::optional(now + lifetime.ttl_ms) : std::nullopt;
  return lifetime;
}

std::optional<Due> next_due(const SandboxRecord& sandbox, Duration idle_for, int64_t now) {
  const Lifetime& lifetime = sandbox.lifetime;
  std::vector<Due> all;
  if (lifetime.deadline) all.push_back({Duration(*lifetime.deadline - now), lifetime.on_deadline, false});
  if (const auto end = sandbox.retained_until()) all.push_back({Duration(*end - now), Expiry::remove, false});
  if (lifetime.idle_timeout_ms > 0)
    all.push_back({Duration(lifetime.idle_timeout_ms) - idle_for, lifetime.on_idle, true});
  std::erase_if(all, [&](const Due& due) { return due.action == Expiry::suspend && !sandbox.has_guest(); });
  if (all.empty()) return std::nullopt;
  return std::ranges::min(all, {}, [](const Due& due) {
    return std::pair(std::max(due.in, 0ms), due.action == Expiry::suspend);
  });
}

bool needs_timer(const SandboxRecord& sandbox) {
  return sandbox.is_temporary() ||
         (sandbox.lifetime.on_idle == Expiry::remove && sandbox.lifetime.idle_timeout_ms > 0);
}

std::optional<int64_t> due_time_of(const SandboxRecord& sandbox, int64_t now) {
  if (needs_timer(sandbox)) return now;
  const auto due = next_due(sandbox, 0ms, now);
  return due ? std::optional(now + due->in.count()) : std::nullopt;
}

}  // namespace airlock
