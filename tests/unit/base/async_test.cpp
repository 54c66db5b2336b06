#include "base/async/task.h"
#include "base/os/process.h"
#include "support.h"

namespace airlock::test {
namespace {

using Trace = std::vector<std::string>;

Task<> note(Trace& trace, std::string word) {
  co_await yield();
  trace.push_back(std::move(word));
}

Task<> hang(Trace& trace) {
  const ScopeExit unwound([&] { trace.emplace_back("cancelled"); });
  co_await wait_forever();
}

Task<> throw_soon() {
  co_await yield();
  fail(Code::forbidden, "no");
}

TEST(Async, ARaceCancelsTheLoserAndWaitsForIt) {
  Trace trace;
  bool first_won = true;
  run_loop(store_result(race(hang(trace), note(trace, "won")), first_won));
  EXPECT_FALSE(first_won);
  EXPECT_THAT(trace, ElementsAre("won", "cancelled"));
}

TEST(Async, AFailureCancelsItsSibling) {
  Trace trace;
  EXPECT_EQ(error_of([&] { run_loop(both(hang(trace), throw_soon())); }), "no");
  EXPECT_THAT(trace, ElementsAre("cancelled"));
}

TEST(Async, ATimeoutSaysWhatItWaitedFor) {
  EXPECT_EQ(error_of([] { run_loop(with_timeout(1ms, "nothing", wait_forever())); }),
            "timed out waiting for nothing");
}

TEST(Async, CleanupRunsToItsEndAfterACancellation) {
  Trace trace;
  run_loop(discard_result(race(finally(hang(trace), note(trace, "cleaned")), yield())));
  EXPECT_THAT(trace, ElementsAre("cancelled", "cleaned"));
}

TEST(Async, AttemptDoesNotSwallowACancellation) {
  Trace trace;
  const auto body = [](Trace& log) -> Task<> {
    co_await attempt(hang(log));
    log.emplace_back("went on");
  };
  run_loop(discard_result(race(body(trace), yield())));
  EXPECT_THAT(trace, ElementsAre("cancelled"));
}

TEST(Async, AGroupWaitsForTheTasksThatItStops) {
  Trace trace;
  run_loop([](Trace& log) -> Task<> {
    TaskGroup group(co_await this_executor);
    group.spawn(hang(log));
    group.spawn(note(log, "short"));
    co_await group.run_with(group.drain(1));
    log.emplace_back("stopped");
  }(trace));
  EXPECT_THAT(trace, ElementsAre("short", "cancelled", "stopped"));
}

TEST(Async, AMutexAdmitsOneAtATime) {
  Trace trace;
  AsyncMutex mutex;
  const auto worker = [](AsyncMutex& lock, Trace& log, std::string name) -> Task<> {
    const auto turn = co_await lock.lock();
    co_await note(log, name);
    co_await note(log, name);
  };
  run_loop(both(worker(mutex, trace, "a"), worker(mutex, trace, "b")));
  EXPECT_THAT(trace, ElementsAre("a", "a", "b", "b"));
}

TEST(Async, OffloadReturnsResultsAndErrors) {
  int result = 0;
  run_loop(store_result(offload([] { return 42; }), result));
  EXPECT_EQ(result, 42);
  EXPECT_EQ(error_of([] { run_loop(offload([] { fail(Code::internal, "from a thread"); })); }),
            "from a thread");
}

TEST(Process, ReportsHowItEndedOrWhyItNeverBegan) {
  EXPECT_EQ(Process::spawn({.argv = {"sh", "-c", "exit 3"}}).wait().describe(), "exited with status 3");
  EXPECT_EQ(Process::spawn({.argv = {"sh", "-c", "kill $$"}}).wait().describe(), "was killed by SIGTERM");
  EXPECT_THAT(error_of([] { Process::spawn({.argv = {"/no/such"}}); }), HasSubstr("was not found"));
  EXPECT_THAT(error_of([] { run_tool({"sh", "-c", "echo why >&2; false"}); }), HasSubstr("status 1: why"));
}

TEST(Async, ACancelledWaitIsNoTimeout) {
  Trace trace;
  const auto body = [](Trace& log) -> Task<> {
    co_await attempt(with_timeout(1h, "nothing", hang(log)));
    log.emplace_back("went on");
  };
  run_loop(discard_result(race(body(trace), yield())));
  EXPECT_THAT(trace, ElementsAre("cancelled"));
}

TEST(Async, TheSecondBeginsOnlyAfterTheHeadStart) {
  Trace trace;
  run_loop([](Trace& log) -> Task<> {
    EXPECT_TRUE(co_await race_with_head_start(1h, note(log, "quick"), hang(log)));
    EXPECT_FALSE(co_await race_with_head_start(1ms, hang(log), note(log, "late")));
  }(trace));
  EXPECT_THAT(trace, ElementsAre("quick", "late", "cancelled"));
}

TEST(Async, ACancellationDuringTheHeadStartIsNoWin) {
  Trace trace;
  const auto body = [](Trace& log) -> Task<> {
    co_await race_with_head_start(1h, hang(log), note(log, "late"));
    log.emplace_back("went on");
  };
  run_loop(discard_result(race(body(trace), sleep_for(1ms))));
  EXPECT_THAT(trace, ElementsAre("cancelled"));
}

TEST(Async, AnEventEndsEveryTaskThatItGuards) {
  Trace trace;
  run_loop([](Trace& log) -> Task<> {
    Event event;
    const auto set_soon = [](Event& it) -> Task<> {
      co_await sleep_for(1ms);
      it.set();
    };
    bool first = true;
    bool second = true;
    EXPECT_TRUE(co_await event.unless_set(note(log, "before")));
    co_await both(both(store_result(event.unless_set(hang(log)), first),
                       store_result(event.unless_set(hang(log)), second)),
                  set_soon(event));
    EXPECT_FALSE(first || second);
    EXPECT_FALSE(co_await event.unless_set(note(log, "after")));
  }(trace));
  EXPECT_THAT(trace, ElementsAre("before", "cancelled", "cancelled"));
}

TEST(Async, AGuardedTaskThatEndsLeavesTheOthersRunning) {
  Trace trace;
  run_loop([](Trace& log) -> Task<> {
    Event event;
    bool ended = false;
    co_await both(discard_result(event.unless_set(note(log, "quick"))),
                  store_result(event.unless_set(sleep_for(5ms)), ended));
    EXPECT_TRUE(ended);
  }(trace));
}

}  // namespace
}  // namespace airlock::test
