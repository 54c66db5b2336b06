#include "server/room_queue.h"

#include "server/http/router.h"

namespace airlock::server {
namespace {

constexpr const char* kWaitParameter = "wait_ms";
constexpr Duration kLongestWait = 24h;
constexpr Duration kRetryInterval = 200ms;
constexpr Duration kLongestRefusal = 250ms;

bool passes_when_others_end(Code code) { return code == Code::host_full || code == Code::quota_exceeded; }

}  // namespace

bool RoomQueue::is_asked_for(const http::Head& request) {
  const auto [path, query] = cut(request.target, '?');
  const bool starts_guest =
      path == "/v1/sandboxes" ||
      (path.starts_with("/v1/sandboxes/") && (path.ends_with("/fork") || path.ends_with("/resume")));
  return request.method == "POST" && starts_guest && query && !query->empty();
}

const RoomQueue::Waiter* RoomQueue::next_in(const std::string& project) const {
  const auto queue = queues_.find(project);
  if (queue == queues_.end()) return nullptr;
  const auto next = std::ranges::find(queue->second, false, &Waiter::has_found_room);
  return next != queue->second.end() ? *next : nullptr;
}

Task<> RoomQueue::wait_until_next(const std::string& project, const Waiter& waiter) {
  while (next_in(project) != &waiter) co_await moved_.wait();
}

Task<> RoomQueue::wait_for_turn(const std::string& project, const Waiter& waiter,
                                SteadyClock::time_point deadline) {
  const auto left = std::chrono::ceil<Duration>(deadline - SteadyClock::now());
  if (next_in(project) == &waiter) co_return co_await sleep_for(std::min(left, kRetryInterval));
  co_await race(wait_until_next(project, waiter), sleep_for(left));
}

Task<> RoomQueue::let_others_pass(Waiter& waiter) {
  waiter.has_found_room = true;
  moved_.notify_all();
  co_await wait_forever();
}

Task<> RoomQueue::serve_when_room(Exchange& exchange, std::function<Task<>()> serve) {
  exchange.caller.require(kUse, "do this");
  read_query(exchange, {kWaitParameter});
  const auto deadline =
      SteadyClock::now() + Duration(exchange.number(kWaitParameter, 0, 0, kLongestWait.count()));
  co_await exchange.keep_body();
  const std::string project = exchange.caller.project;
  bool is_last_try = false;
  exchange.will_be_retried = [&](const Error& error) {
    return !is_last_try && passes_when_others_end(error.code()) && exchange.can_start_over();
  };
  Waiter waiter;
  const ScopeExit leave([&] {
    exchange.will_be_retried = [](const Error&) { return false; };
    const auto queue = queues_.find(project);
    if (queue == queues_.end() || queue->second.remove(&waiter) == 0) return;
    if (queue->second.empty()) queues_.erase(queue);
    moved_.notify_all();
  });
  // A call that finds others waiting goes behind them, or else a steady flow of new calls would starve those.
  // A resume is tried first, since a sandbox that is only paused has its room already.
  const bool is_resume = cut(exchange.request().target, '?').before.ends_with("/resume");
  for (bool must_wait = !is_resume && next_in(project) != nullptr;; must_wait = true) {
    if (must_wait) {
      if (Queue& queue = queues_[project]; std::ranges::count(queue, &waiter) == 0) queue.push_back(&waiter);
      co_await exchange.while_connected(wait_for_turn(project, waiter, deadline));
    }
    is_last_try = SteadyClock::now() >= deadline;
    const auto error = co_await attempt(
        discard_result(race_with_head_start(kLongestRefusal, serve(), let_others_pass(waiter))));
    if (!error) co_return;
    if (!exchange.will_be_retried(*error)) throw Error(*error);
    waiter.has_found_room = false;
    exchange.start_over();
  }
}

}  // namespace airlock::server
