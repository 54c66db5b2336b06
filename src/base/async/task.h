// Structured concurrency on one Asio event loop. A coroutine is always awaited, raced or held by a TaskGroup,
// so it has an owner. It may take references, which must then outlive that await or group.
//
// Cancellation is an exception, thrown from the pending co_await and from every later one. It is not an
// Error, so `catch (const Error&)` never swallows it.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include <boost/asio/awaitable.hpp>
#include <boost/asio/this_coro.hpp>

#include "base/clock.h"
#include "base/error.h"

namespace airlock {

template <class T = void>
using Task = boost::asio::awaitable<T>;
using Executor = boost::asio::any_io_executor;
inline constexpr auto this_executor = boost::asio::this_coro::executor;

// Runs a loop until `main` ends, and rethrows what it threw.
void run_loop(Task<> main);

Task<> sleep_for(Duration duration);
Task<> wait_forever();
// Lets everything else that is ready run first.
Task<> yield();

// Returns whether the task ended in time. If it does, this is far cheaper than a race with a sleep.
Task<bool> finishes_within(Duration limit, Task<> task);
// Runs both until one ends, then cancels the other and waits for it. Returns whether `first` was the one, or
// rethrows what that one threw.
Task<bool> race(Task<> first, Task<> second);
// The same, but `second` begins only if `first` takes a while. That is far cheaper than cancelling it.
Task<bool> race_with_head_start(Duration head_start, Task<> first, Task<> second);
// Runs both to their ends. If one throws, the other is cancelled.
Task<> both(Task<> first, Task<> second);

// Runs a task to its end. A cancellation takes effect only after that.
Task<> shield(Task<> task);
// Runs `cleanup`, shielded, however `body` ends.
Task<> finally(Task<> body, Task<> cleanup);

// Awaits a task and returns its Error, if any: co_await is not allowed in a catch block. The caller
// must look at the error. If it has no use for it, try_to() is the function to call.
Task<std::optional<Error>> attempt(Task<> task);

// Awaits a task whose failure must not stop the caller, and logs that as "cannot <action>". Returns whether
// it succeeded.
Task<bool> try_to(std::string action, Task<> task);

// The same for a read or a write whose peer is free to hang up. That is no error, and so is not logged.
Task<bool> try_with_peer(std::string_view action, Task<> task);

// Runs a background loop, and starts it again a few seconds after each failure, which is logged as
// "cannot <action>". It returns when the loop does.
Task<> keep_running(std::string action, std::function<Task<>()> loop);

// Awaits a task and stores its result, for use with the functions above.
template <class T, class Target>
Task<> store_result(Task<T> task, Target& target) {
  target = co_await std::move(task);
}

template <class T>
Task<> discard_result(Task<T> task) {
  co_await std::move(task);
}

template <class T>
Task<bool> try_to(std::string action, Task<T> task) {
  return try_to(std::move(action), discard_result(std::move(task)));
}

// Throws "timed out waiting for <what>".
[[noreturn]] void fail_timed_out(std::string_view what);
// Calls fail_timed_out() if the task takes longer.
Task<> with_timeout(Duration limit, std::string_view what, Task<> task);
template <class T>
Task<T> with_timeout(Duration limit, std::string_view what, Task<T> task) {
  std::optional<T> result;
  co_await with_timeout(limit, what, store_result(std::move(task), result));
  co_return std::move(result).value();
}

// Each event loop has bounded pools of threads, so that long copies cannot hold up short work such as a
// revocation, neither can hold up the catalog, and nothing can hold up the renewal of a host's lease.
enum class ThreadPool : uint8_t { general, catalog, bulk, lease };

// Runs blocking work on another thread. It cannot be cancelled, so `work` may capture by reference. It must
// not wait for other offloaded work, which may be queued behind it.
Task<> offload_void(ThreadPool pool, std::function<void()> work);
template <class T>
Task<T> offload_function(ThreadPool pool, std::function<T()> work) {
  std::optional<T> result;
  co_await offload_void(pool, [&] { result.emplace(work()); });
  co_return std::move(result).value();
}
// This is no coroutine itself, since one for each caller's lambda would be slow to compile.
template <class Work, class T = std::invoke_result_t<Work>>
Task<T> offload(Work work, ThreadPool pool = ThreadPool::general) {
  if constexpr (std::is_void_v<T>) {
    return offload_void(pool, std::move(work));
  } else {
    return offload_function<T>(pool, std::move(work));
  }
}
// For work that does nothing but call the catalog.
template <class Work>
auto offload_query(Work work) {
  return offload(std::move(work), ThreadPool::catalog);
}
// For work that takes longer the larger a guest's memory or disk is, such as a copy or a checksum.
template <class Work>
auto offload_bulk(Work work) {
  return offload(std::move(work), ThreadPool::bulk);
}
// Whether the threads of this loop still have work to do. Its results may not have been taken up yet.
bool has_offloaded_work(const Executor& executor);

// Wakes coroutines that wait for some state to change. They recheck the state in a loop.
class Condition {
 public:
  Task<> wait();
  void notify_all();
  // Returns whether it was notified in time. Unlike a race, this throws no exception within.
  Task<bool> wait_for(Duration limit);
  // As race(task, wait()), and cheaper.
  Task<bool> unless_notified(Task<> task);

 private:
  struct Timer;
  std::shared_ptr<Timer> shared_timer(const Executor& executor);
  // The waiters own it, so a Condition can outlive its loop.
  std::weak_ptr<Timer> timer_;
};

// Something that happens once.
class Event {
 public:
  void set();
  bool is_set() const { return set_; }
  Task<> wait();
  // Returns whether it is set.
  Task<bool> wait_for(Duration limit);
  // As race(task, wait()), and cheaper.
  Task<bool> unless_set(Task<> task);

 private:
  bool set_ = false;
  Condition changed_;
};

class AsyncMutex {
  struct Unlock {
    void operator()(AsyncMutex* mutex) const;
  };

 public:
  using Guard = std::unique_ptr<AsyncMutex, Unlock>;
  Task<Guard> lock();
  bool is_locked() const { return locked_; }

 private:
  bool locked_ = false;
  Condition released_;
};

// A mutex for each key, which takes memory only while it is held.
class KeyedMutex {
  struct Unlock {
    std::string key;
    void operator()(KeyedMutex* mutex) const;
  };

 public:
  using Guard = std::unique_ptr<KeyedMutex, Unlock>;

  Task<Guard> lock(std::string key);

 private:
  std::set<std::string> locked_;
  Condition released_;
};

// Counts what is in progress. It must outlive its entries.
class InFlightCounter {
  struct Leave {
    void operator()(InFlightCounter* counter) const;
  };

 public:
  using Entry = std::unique_ptr<InFlightCounter, Leave>;
  Entry enter();
  size_t count() const { return count_; }
  SteadyClock::time_point last_left() const { return last_left_; }
  Task<> wait_until_empty();
  Task<> wait_for_one_to_leave() { return left_.wait(); }

 private:
  size_t count_ = 0;
  SteadyClock::time_point last_left_ = SteadyClock::now();
  Condition left_;
};

// Owns background coroutines. Await stop() before destroying what they refer to; the destructor only cancels.
// An exception that escapes one of them is logged.
class TaskGroup {
 public:
  explicit TaskGroup(Executor executor);
  TaskGroup(const TaskGroup&) = delete;
  TaskGroup& operator=(const TaskGroup&) = delete;
  ~TaskGroup();

  // Does nothing once stop() has been called.
  void spawn(Task<> task);
  size_t size() const;
  // Waits until at most `count` tasks are left.
  Task<> drain(size_t count = 0);
  // Cancels every task and waits for them.
  Task<> stop();
  // Awaits `body`, then stops the group, also if `body` throws or is cancelled.
  Task<> run_with(Task<> body) { return finally(std::move(body), stop()); }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace airlock
