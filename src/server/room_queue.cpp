#include "server/room_queue.h"

#include "server/http/router.h"

namespace airlock::server {
namespace {

constexpr const char* kWaitParameter = "wait_ms";
constexpr Duration kLongestWait = 24h;
constexpr Duration kRetryInterval = 200ms;

bool passes_when_others_end(Code code) { return code == Code::host_full || code == Code::quota_exceeded; }

}  // namespace

bool RoomQueue::is_asked_for(const http::Head& request) {
  const auto [path, query] = cut(request.target, '?');
  const bool starts_guest =
      path == "/v1/sandboxes" ||
      (path.starts_with("/v1/sandboxes/") && (path.ends_with("/fork") || path.ends_with("/resume")));
  return request.method == "POST" && starts_guest && query && !query->empty();
}

Task<> RoomQueue::wait_until_first(const Queue& queue, const Exchange& exchange) {
  while (queue.front() != &exchange) co_await one_left_.wait();
}

Task<> RoomQueue::wait_for_turn(const Queue& queue, const Exchange& exchange,
                                SteadyClock::time_point deadline) {
  const auto left = std::chrono::ceil<Duration>(deadline - SteadyClock::now());
  if (queue.front() == &exchange) co_return co_await sleep_for(std::min(left, kRetryInterval));
  co_await race(wait_until_first(queue, exchange), sleep_for(left));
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
  const ScopeExit leave([&] {
    exchange.will_be_retried = [](const Error&) { return false; };
    const auto queue = queues_.find(project);
    if (queue == queues_.end() || queue->second.remove(&exchange) == 0) return;
    if (queue->second.empty()) queues_.erase(queue);
    one_left_.notify_all();
  });
  // A call that finds others waiting goes behind them, or else a steady flow of new calls would starve those.
  for (bool must_wait = queues_.contains(project);; must_wait = true) {
    if (must_wait) {
      Queue& queue = queues_[project];
      if (std::ranges::count(queue, &exchange) == 0) queue.push_back(&exchange);
      co_await exchange.while_connected(wait_for_turn(queue, exchange, deadline));
    }
    is_last_try = SteadyClock::now() >= deadline;
    const auto error = co_await attempt(serve());
    if (!error) co_return;
    if (!exchange.will_be_retried(*error)) throw Error(*error);
    exchange.start_over();
  }
}

}  // namespace airlock::server
