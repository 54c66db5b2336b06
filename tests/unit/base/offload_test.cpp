#include <latch>

#include "base/async/task.h"
#include "support.h"

namespace airlock {
namespace {

Task<> release_after_short_work(std::latch& gate) {
  co_await offload([] {});
  co_await offload_query([] {});
  gate.count_down();
}

Task<> fill_bulk_pool_then_release(std::atomic<int>& finished) {
  std::latch gate(1);
  TaskGroup copies(co_await this_executor);
  for (int i = 0; i < 200; ++i) {
    copies.spawn(offload_bulk([&] {
      gate.wait();
      ++finished;
    }));
  }
  co_await sleep_for(10ms);
  co_await release_after_short_work(gate);
  co_await copies.drain();
}

TEST(Offload, ShortWorkDoesNotQueueBehindLongCopies) {
  std::atomic<int> finished = 0;
  run_loop(fill_bulk_pool_then_release(finished));
  EXPECT_EQ(finished, 200);
}

}  // namespace
}  // namespace airlock
