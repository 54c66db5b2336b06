#include "sandbox/events.h"

#include <algorithm>

namespace airlock::sandbox {

void Events::add(const std::string& project, std::string type, std::string id,
                 std::optional<std::string> name, std::optional<std::string> reason) {
  const LifecycleEvent event{latest(project) + 1, now_ms(),        std::move(type),
                             std::move(id),       std::move(name), std::move(reason)};
  auto& history = histories_[project];
  history.push_back(event);
  if (history.size() > kept_for_each_) history.pop_front();
  if (observer_) observer_(project, event);
  added_.notify_all();
}

int64_t Events::latest(const std::string& project) const {
  const auto found = histories_.find(project);
  return found != histories_.end() ? found->second.back().cursor : start_;
}

bool Events::has_gap_after(const std::string& project, int64_t cursor) const {
  const auto found = histories_.find(project);
  // One from the future was given out before the clock was set back.
  return cursor > latest(project) ||
         cursor < (found != histories_.end() ? found->second.front().cursor - 1 : start_);
}

std::vector<LifecycleEvent> Events::after(const std::string& project, int64_t cursor, size_t limit) const {
  const auto found = histories_.find(project);
  if (found == histories_.end()) return {};
  const auto first = std::ranges::upper_bound(found->second, cursor, {}, &LifecycleEvent::cursor);
  return {first, first + std::min<ptrdiff_t>(found->second.end() - first, static_cast<ptrdiff_t>(limit))};
}

Task<> Events::wait_for_more(std::string project, int64_t cursor) {
  while (latest(project) == cursor) co_await added_.wait();
}

}  // namespace airlock::sandbox
