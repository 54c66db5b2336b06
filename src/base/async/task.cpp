#include "base/async/task.h"

#include <array>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/parallel_group.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace airlock {

namespace asio = boost::asio;

namespace {

struct WaitTraits {
  static SteadyClock::duration to_wait_duration(SteadyClock::duration delay) {
    return time_source().real_wait_for(delay);
  }
};
using LoopTimer = asio::basic_waitable_timer<SteadyClock, WaitTraits>;

Task<> throw_if_cancelled() {
  // Awaiting anything is what throws.
  co_return;
}

// Returns the index of the task that ended first.
template <class Until>
Task<size_t> run_pair(Task<> first, Task<> second, Until until, bool both_count) {
  const auto executor = co_await this_executor;
  auto [order, first_error, second_error] = co_await asio::experimental::make_parallel_group(
                                                asio::co_spawn(executor, std::move(first), asio::deferred),
                                                asio::co_spawn(executor, std::move(second), asio::deferred))
                                                .async_wait(until, asio::use_awaitable);
  const std::array errors{first_error, second_error};
  if (errors.at(order[0])) std::rethrow_exception(errors.at(order[0]));
  if (both_count && errors.at(order[1])) std::rethrow_exception(errors.at(order[1]));
  co_return order[0];
}

// Returns whether the task ended before the timer expired or was cancelled. A bare timer loses without an
// exception, which can cost more than all that a short task does.
Task<bool> run_before(LoopTimer& timer, Task<> task) {
  const auto executor = co_await this_executor;
  const auto [order, ignored, error] =
      co_await asio::experimental::make_parallel_group(
          timer.async_wait(asio::deferred), asio::co_spawn(executor, std::move(task), asio::deferred))
          .async_wait(asio::experimental::wait_for_one(), asio::use_awaitable);
  if (order[0] == 0) co_await throw_if_cancelled();
  if (order[0] == 1 && error) std::rethrow_exception(error);
  co_return order[0] == 1;
}

// If it is cancelled while it waits, it just returns.
Task<> start_after(Duration delay, Task<> task) {
  LoopTimer timer(co_await this_executor, delay);
  boost::system::error_code cancelled;
  co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  if (!cancelled) co_await std::move(task);
}

}  // namespace

void run_loop(Task<> main) {
  asio::io_context loop(1);
  std::exception_ptr failure;
  asio::co_spawn(loop, std::move(main), [&](const std::exception_ptr& error) {
    failure = error;
    loop.stop();
  });
  loop.run();
  if (failure) std::rethrow_exception(failure);
}

Task<> sleep_for(Duration duration) {
  LoopTimer timer(co_await this_executor, duration);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<> wait_forever() {
  Event never;
  co_await never.wait();
}

Task<> yield() { co_await asio::post(co_await this_executor, asio::use_awaitable); }

Task<bool> race(Task<> first, Task<> second) {
  co_return co_await run_pair(std::move(first), std::move(second), asio::experimental::wait_for_one(),
                              false) == 0;
}

Task<bool> race_with_head_start(Duration head_start, Task<> first, Task<> second) {
  const bool first_won = co_await race(std::move(first), start_after(head_start, std::move(second)));
  if (!first_won) co_await throw_if_cancelled();
  co_return first_won;
}

Task<> both(Task<> first, Task<> second) {
  co_await run_pair(std::move(first), std::move(second), asio::experimental::wait_for_one_error(),
                    /*both_count=*/true);
}

Task<> shield(Task<> task) {
  co_await asio::this_coro::throw_if_cancelled(false);
  const auto executor = co_await this_executor;
  std::exception_ptr failure;
  try {
    co_await asio::co_spawn(executor, std::move(task),
                            asio::bind_cancellation_slot(asio::cancellation_slot(), asio::use_awaitable));
  } catch (...) {
    failure = std::current_exception();
  }
  co_await asio::this_coro::throw_if_cancelled(true);
  if (failure) std::rethrow_exception(failure);
}

Task<> finally(Task<> body, Task<> cleanup) {
  std::exception_ptr failure;
  try {
    co_await std::move(body);
  } catch (...) {
    failure = std::current_exception();
  }
  // Even reaching shield() takes a co_await, which would throw if we have been cancelled.
  co_await asio::this_coro::throw_if_cancelled(false);
  co_await shield(std::move(cleanup));
  if (failure) std::rethrow_exception(failure);
}

Task<std::optional<Error>> attempt(Task<> task) {
  try {
    co_await std::move(task);
    co_return std::nullopt;
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::operation_aborted) throw;
    co_return as_error(std::current_exception());
  } catch (const std::exception&) {
    co_return as_error(std::current_exception());
  }
}

Task<bool> try_to(std::string action, Task<> task) {
  const auto error = co_await attempt(std::move(task));
  if (error) report(fmt::format("cannot {}: {}", action, error->what()));
  co_return !error;
}

Task<bool> try_with_peer(std::string_view action, Task<> task) {
  const auto error = co_await attempt(std::move(task));
  if (error && error->code() != Code::unreachable)
    report(fmt::format("cannot {}: {}", action, error->what()));
  co_return !error;
}

Task<> keep_running(std::string action, std::function<Task<>()> loop) {
  while (const auto error = co_await attempt(loop())) {
    report(fmt::format("cannot {}, and will try again: {}", action, error->what()));
    co_await sleep_for(3s);
  }
}

Task<bool> finishes_within(Duration limit, Task<> task) {
  LoopTimer timer(co_await this_executor, limit);
  co_return co_await run_before(timer, std::move(task));
}

void fail_timed_out(std::string_view what) { fail(Code::timeout, "timed out waiting for {}", what); }

Task<> with_timeout(Duration limit, std::string_view what, Task<> task) {
  if (!co_await finishes_within(limit, std::move(task))) fail_timed_out(what);
}

// A timer that never expires: cancelling it wakes every waiter.
struct Condition::Timer : LoopTimer {
  using LoopTimer::LoopTimer;
};

std::shared_ptr<Condition::Timer> Condition::shared_timer(const Executor& executor) {
  auto timer = timer_.lock();
  if (!timer) timer_ = timer = std::make_shared<Timer>(executor, SteadyClock::time_point::max());
  return timer;
}

Task<bool> Condition::unless_notified(Task<> task) {
  const auto timer = shared_timer(co_await this_executor);
  co_return co_await run_before(*timer, std::move(task));
}

Task<> Condition::wait() {
  const auto timer = shared_timer(co_await this_executor);
  boost::system::error_code ignored;
  co_await timer->async_wait(asio::redirect_error(asio::use_awaitable, ignored));
  co_await throw_if_cancelled();
}

Task<bool> Condition::wait_for(Duration limit) {
  const auto executor = co_await this_executor;
  const auto timer = shared_timer(executor);
  LoopTimer deadline(executor, limit);
  const auto [order, ignored, also_ignored] =
      co_await asio::experimental::make_parallel_group(timer->async_wait(asio::deferred),
                                                       deadline.async_wait(asio::deferred))
          .async_wait(asio::experimental::wait_for_one(), asio::use_awaitable);
  co_await throw_if_cancelled();
  co_return order[0] == 0;
}

void Condition::notify_all() {
  if (const auto timer = timer_.lock()) timer->cancel();
}

void Event::set() {
  set_ = true;
  changed_.notify_all();
}

Task<> Event::wait() {
  while (!set_) co_await changed_.wait();
}

Task<bool> Event::wait_for(Duration limit) {
  if (!set_) co_await changed_.wait_for(limit);
  co_return set_;
}

Task<bool> Event::unless_set(Task<> task) {
  if (set_) co_return false;
  co_return co_await changed_.unless_notified(std::move(task));
}

void AsyncMutex::Unlock::operator()(AsyncMutex* mutex) const {
  mutex->locked_ = false;
  mutex->released_.notify_all();
}

Task<AsyncMutex::Guard> AsyncMutex::lock() {
  while (locked_) co_await released_.wait();
  locked_ = true;
  co_return Guard(this);
}

void KeyedMutex::Unlock::operator()(KeyedMutex* mutex) const {
  mutex->locked_.erase(key);
  mutex->released_.notify_all();
}

Task<KeyedMutex::Guard> KeyedMutex::lock(std::string key) {
  while (!locked_.insert(key).second) co_await released_.wait();
  co_return Guard(this, Unlock{std::move(key)});
}

void InFlightCounter::Leave::operator()(InFlightCounter* counter) const {
  --counter->count_;
  counter->last_left_ = SteadyClock::now();
  counter->left_.notify_all();
}

InFlightCounter::Entry InFlightCounter::enter() {
  ++count_;
  return Entry(this);
}

Task<> InFlightCounter::wait_until_empty() {
  while (count_ > 0) co_await left_.wait();
}

struct TaskGroup::State {
  Executor executor;
  std::list<asio::cancellation_signal> tasks;
  Condition task_ended;
  bool stopping = false;

  void cancel() {
    stopping = true;
    for (auto& task : tasks) task.emit(asio::cancellation_type::terminal);
  }
};

TaskGroup::TaskGroup(Executor executor) : state_(std::make_shared<State>()) {
  state_->executor = std::move(executor);
}

TaskGroup::~TaskGroup() { state_->cancel(); }

void TaskGroup::spawn(Task<> task) {
  if (state_->stopping) return;
  const auto entry = state_->tasks.emplace(state_->tasks.end());
  auto on_end = [state = state_, entry](const std::exception_ptr& error) {
    if (error && !state->stopping) report(std::string("a background task failed: ") + as_error(error).what());
    // The signal owns state that the finishing coroutine still points to, so it goes one turn later.
    asio::post(state->executor, [state, entry] {
      state->tasks.erase(entry);
      state->task_ended.notify_all();
    });
  };
  asio::co_spawn(state_->executor, std::move(task),
                 asio::bind_cancellation_slot(entry->slot(), std::move(on_end)));
}

size_t TaskGroup::size() const { return state_->tasks.size(); }

Task<> TaskGroup::drain(size_t count) {
  while (size() > count) co_await state_->task_ended.wait();
}

Task<> TaskGroup::stop() {
  state_->cancel();
  co_await drain();
}

}  // namespace airlock
