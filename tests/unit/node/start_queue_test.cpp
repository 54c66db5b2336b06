#include "node/start_queue.h"

#include "support.h"
#include "virtual_time.h"

namespace airlock::test {
namespace {

Task<> start(std::string name, Duration takes, std::vector<std::string>& begun) {
  begun.push_back(std::move(name));
  co_await sleep_for(takes);
}

TEST(StartQueue, GroupsTakeTurnsAndEachKeepsItsOrder) {
  run_in_virtual_time([]() -> Task<> {
    node::StartQueue queue(2);
    std::vector<std::string> begun;
    TaskGroup starts(co_await this_executor);
    for (const std::string name : {"a1", "a2", "a3", "a4", "a5", "b1", "b2"})
      starts.spawn(queue.run(name.substr(0, 1), start(name, 1s, begun)));
    co_await sleep_for(500ms);
    EXPECT_THAT(begun, ElementsAre("a1", "a2"));
    co_await starts.drain();
    EXPECT_THAT(begun, ElementsAre("a1", "a2", "a3", "b1", "a4", "b2", "a5"));
  }());
}

TEST(StartQueue, AStartThatHangsOrIsCancelledHoldsUpNoOtherForLong) {
  run_in_virtual_time([]() -> Task<> {
    node::StartQueue queue(1);
    std::vector<std::string> begun;
    TaskGroup starts(co_await this_executor);
    starts.spawn(queue.run("a", start("hangs", 1h, begun)));
    co_await yield();
    EXPECT_FALSE(co_await finishes_within(1s, queue.run("b", start("cancelled while it waits", 1s, begun))));
    EXPECT_FALSE(co_await finishes_within(node::StartQueue::kLongestTurn,
                                          queue.run("a", start("cancelled while it runs", 1h, begun))));
    co_await starts.stop();
    // There is still one turn, and no more.
    TaskGroup later(co_await this_executor);
    for (const char* name : {"next", "last"}) later.spawn(queue.run("a", start(name, 1s, begun)));
    co_await sleep_for(500ms);
    EXPECT_THAT(begun, ElementsAre("hangs", "cancelled while it runs", "next"));
    co_await later.drain();
  }());
}

}  // namespace
}  // namespace airlock::test
