// What has become of each project's sandboxes, snapshots and templates. The catalog stores an event together
// with its change, and this keeps a copy of the latest for readers. It is for the event loop alone.
#pragma once

#include <deque>

#include "base/async/task.h"
#include "store/catalog/catalog.h"

namespace airlock::service {

class Events {
 public:
  using Observer = std::function<void(const EventRecord&)>;

  // Blocks.
  explicit Events(store::Catalog& catalog);
  void set_observer(Observer observer) { observer_ = std::move(observer); }

  // Gives the event its time and cursor, and has `transaction` store it with its change, on another thread.
  // If that throws, there is no event.
  Task<> commit(EventRecord event, std::function<void(const EventRecord&)> transaction);
  // For what has happened whether or not it can be stored. If it cannot, readers get it until the daemon
  // ends.
  Task<> add(EventRecord event);
  void forget(const std::string& project) { histories_.erase(project); }

  // In a cluster, reads what any host has added. Call it before the functions below.
  Task<> catch_up(std::string project);
  // A reader who starts from this cursor gets all that is yet to come.
  int64_t latest(const std::string& project) const;
  // The next events after a cursor, where 0 is before the oldest. If some are missing, it returns only one of
  // the type "gap", whose cursor leads on.
  std::vector<EventRecord> after(const std::string& project, int64_t cursor, size_t limit) const;
  Task<> wait_for_more(std::string project, int64_t cursor);

  // How many events this daemon has stored, in any project.
  uint64_t commit_count() const { return commit_count_; }
  Task<> wait_for_commit_after(uint64_t count);

 private:
  void remember(const EventRecord& event);

  store::Catalog& catalog_;
  std::map<std::string, std::deque<EventRecord>> histories_;
  AsyncMutex order_mutex_;  // Events are published in the order of their cursors.
  Observer observer_;
  Condition added_;
  uint64_t commit_count_ = 0;
  Condition committed_;
};

}  // namespace airlock::service
