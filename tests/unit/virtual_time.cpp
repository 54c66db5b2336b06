#include "virtual_time.h"

#include <atomic>
#include <thread>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>

namespace airlock::test {
namespace {

using std::chrono::nanoseconds;

class VirtualTime final : public TimeSource {
 public:
  nanoseconds steady_time() const override { return now_.load(); }
  nanoseconds wall_time() const override { return std::chrono::days(20'000) + now_.load(); }
  // The loop never sleeps, and so looks at its timers at each poll.
  nanoseconds real_wait_for(nanoseconds delay) override {
    next_timer_in_ = delay;
    return 0ns;
  }

  void jump_to_next_timer() { now_ = now_.load() + std::clamp<nanoseconds>(next_timer_in_, 1ms, 1min); }

 private:
  std::atomic<nanoseconds> now_{1h};
  nanoseconds next_timer_in_{};
};

}  // namespace

void run_in_virtual_time(Task<> main, const std::function<void()>& between_steps) {
  // One clock for all runs, so that a daemon which is started again does not go back in time.
  static VirtualTime time;
  set_time_source(&time);
  const ScopeExit restore([] { set_time_source(nullptr); });
  const auto give_up_at = SteadyClock::now() + std::chrono::days(7);

  boost::asio::io_context loop(1);
  std::optional<std::exception_ptr> outcome;
  boost::asio::co_spawn(loop, std::move(main), [&](const std::exception_ptr& error) { outcome = error; });
  for (int idle_polls = 0; !outcome;) {
    // Threads are looked at first, since one posts its result before it counts as idle.
    const bool threads_are_busy = has_offloaded_work(loop.get_executor());
    if (between_steps && !threads_are_busy) between_steps();
    const bool has_run = !(between_steps && threads_are_busy) && loop.poll_one() > 0;
    // One poll can find events without running their handlers.
    idle_polls = has_run || threads_are_busy ? 0 : idle_polls + 1;
    if (!has_run && threads_are_busy) std::this_thread::sleep_for(20us);
    if (idle_polls < 3) continue;
    idle_polls = 0;
    time.jump_to_next_timer();
    if (SteadyClock::now() > give_up_at) fail(Code::timeout, "the test is still waiting after a week");
  }
  // Tasks that have been cancelled still have to end.
  while (loop.poll() > 0) {
  }
  if (*outcome) std::rethrow_exception(*outcome);
}

}  // namespace airlock::test
