// What has lately become of each project's sandboxes, snapshots and templates. It is kept only in memory, so
// a reader who has missed some is told that, and lists things anew. This is for the event loop alone.
#pragma once

#include <deque>

#include "base/async.h"
#include "store/records.h"

namespace airlock::sandbox {

struct LifecycleEvent {
  int64_t cursor = 0;
  int64_t at = 0;
  std::string type;  // Such as "sandbox.created".
  std::string id;    // A template's is its name.
  std::optional<std::string> name;
  std::optional<std::string> reason;  // For what nobody asked for.
};

class Events {
 public:
  using Observer = std::function<void(const std::string& project, const LifecycleEvent&)>;

  explicit Events(size_t kept_for_each = 4096) : kept_for_each_(kept_for_each) {}
  void set_observer(Observer observer) { observer_ = std::move(observer); }

  void add(const std::string& project, std::string type, std::string id, std::optional<std::string> name,
           std::optional<std::string> reason = {});
  void forget(const std::string& project) { histories_.erase(project); }

  // A reader who starts from this gets all that is yet to come.
  int64_t latest(const std::string& project) const;
  // Whether some that came after this cursor may have been forgotten.
  bool has_gap_after(const std::string& project, int64_t cursor) const;
  std::vector<LifecycleEvent> after(const std::string& project, int64_t cursor, size_t limit) const;
  Task<> wait_for_more(std::string project, int64_t cursor);

 private:
  size_t kept_for_each_;
  // Cursors go up from the time in microseconds, so that an earlier daemon's all come before this one's.
  int64_t start_ = now_ms() * 1000;
  std::map<std::string, std::deque<LifecycleEvent>> histories_;
  Observer observer_;
  Condition added_;
};

}  // namespace airlock::sandbox
