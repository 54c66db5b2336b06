#include "service/events/events.h"

#include <algorithm>

namespace airlock::service {

Events::Events(store::Catalog& catalog) : catalog_(catalog) {
  if (catalog.is_shared()) return;
  for (const auto& event : catalog.all_events()) remember(event);
}

void Events::remember(const EventRecord& event) {
  auto& history = histories_[event.project];
  history.push_back(event);
  if (std::ssize(history) > store::Catalog::kKeptEvents) history.pop_front();
  added_.notify_all();
}

Task<> Events::commit(EventRecord event, std::function<void(const EventRecord&)> transaction) {
  // A cluster's catalog puts the events in order itself.
  const bool numbers_here = !catalog_.is_shared();
  const auto lock = numbers_here ? co_await order_mutex_.lock() : nullptr;
  event.at = now_ms();
  event.follow(latest(event.project));
  co_await offload_query([&] { transaction(event); });
  if (observer_) observer_(event);
  if (numbers_here) remember(event);
  ++commit_count_;
  committed_.notify_all();
}

Task<> Events::wait_for_commit_after(uint64_t count) {
  while (commit_count_ == count) co_await committed_.wait();
}

Task<> Events::catch_up(std::string project) {
  if (!catalog_.is_shared()) co_return;
  const int64_t known = latest(project);
  for (const auto& event : co_await offload_query([&] { return catalog_.events_after(project, known); })) {
    if (event.cursor > latest(project)) remember(event);
  }
}

Task<> Events::add(EventRecord event) {
  return shield(commit(std::move(event), [this](const EventRecord& numbered) {
    try {
      catalog_.add_event(numbered);
    } catch (const Error& error) {
      report(fmt::format("cannot store the event {} of {}: {}", numbered.type, numbered.id, error.what()));
    }
  }));
}

int64_t Events::latest(const std::string& project) const {
  const auto found = histories_.find(project);
  return found != histories_.end() ? found->second.back().cursor : 0;
}

std::vector<EventRecord> Events::after(const std::string& project, int64_t cursor, size_t limit) const {
  const std::deque<EventRecord> none;
  const auto& history = histories_.contains(project) ? histories_.at(project) : none;
  std::vector<EventRecord> events;
  auto next = std::ranges::upper_bound(history, cursor, {}, &EventRecord::cursor);
  const int64_t before_next = next != history.end() ? next->previous_cursor : latest(project);
  if (cursor != 0 && cursor != before_next) return {{.type = "gap", .at = now_ms(), .cursor = before_next}};
  // A later gap is left for the next call.
  for (; next != history.end() && events.size() < limit; ++next) {
    if (!events.empty() && next->previous_cursor != events.back().cursor) break;
    events.push_back(*next);
  }
  return events;
}

Task<> Events::wait_for_more(std::string project, int64_t cursor) {
  while (latest(project) == cursor) {
    co_await (catalog_.is_shared() ? sleep_for(250ms) : added_.wait());
    co_await catch_up(project);
  }
}

}  // namespace airlock::service
