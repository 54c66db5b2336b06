#include "harness.h"

namespace airlock::test {
namespace {

// Returns how many of them came from the pool. They are then removed, and the pool gets time to refill.
Task<int> create_at_once(Daemon& daemon, int count, service::CreateSpec spec = {}) {
  std::vector<SandboxHandle> sandboxes(count);
  TaskGroup creates(co_await this_executor);
  for (auto& sandbox : sandboxes) creates.spawn(store_result(daemon.create(spec), sandbox));
  co_await creates.drain();
  int pooled = 0;
  for (const auto& sandbox : sandboxes) {
    pooled += sandbox->record().started_by == StartedBy::pool ? 1 : 0;
    co_await sandbox->remove(kOperator);
  }
  co_await sleep_for(3min);
  co_return pooled;
}

size_t count_pooled(Daemon& daemon) {
  return std::ranges::count_if(daemon.backend.guests(),
                               [](const auto& guest) { return !guest->state.memory.hostname.empty(); });
}

void run_with_pool(size_t size, const std::function<Task<>(Daemon&)>& scenario) {
  StateFolder folder;
  folder.options.pool = size;
  folder.run(scenario);
}

Task<> wait_until_pool_is_empty(Daemon& daemon) {
  co_await sleep_for(11min);
  EXPECT_EQ(daemon.backend.guests().size(), 0);
}

TEST(Pool, KeepsEnoughForTheLargestBurstOfTheLastTenMinutes) {
  run_with_pool(128, [](Daemon& daemon) -> Task<> {
    EXPECT_EQ(co_await create_at_once(daemon, 6), 0);
    EXPECT_EQ(co_await create_at_once(daemon, 6), 6);
    for (int round = 0; round < 2; ++round) EXPECT_EQ(co_await create_at_once(daemon, 1), 1);
    EXPECT_EQ(count_pooled(daemon), 6);
    EXPECT_EQ(co_await create_at_once(daemon, 1), 1);
    EXPECT_EQ(count_pooled(daemon), 1);
    co_await wait_until_pool_is_empty(daemon);
  });
}

TEST(Pool, SharesItsLimitBetweenSizes) {
  run_with_pool(4, [](Daemon& daemon) -> Task<> {
    co_await create_at_once(daemon, 5);
    co_await create_at_once(daemon, 5, {.memory_mib = 256});
    EXPECT_EQ(co_await create_at_once(daemon, 5), 2);
    co_await wait_until_pool_is_empty(daemon);
  });
}

TEST(Pool, StopsGrowingAndThenShrinksAsMemoryRunsShort) {
  run_with_pool(128, [](Daemon& daemon) -> Task<> {
    node::HostMemory& memory = daemon.backend.memory;
    co_await create_at_once(daemon, 5);
    memory.available_percent = 40;
    co_await sleep_for(10s);
    EXPECT_EQ(count_pooled(daemon), 5);
    EXPECT_EQ(co_await create_at_once(daemon, 1), 1);
    EXPECT_EQ(count_pooled(daemon), 4);
    memory.available_percent = 25;
    co_await sleep_for(10s);
    EXPECT_EQ(count_pooled(daemon), 2);
    // The two others are spare shims.
    EXPECT_EQ(daemon.backend.guests().size(), 4);
    co_await wait_until_pool_is_empty(daemon);
  });
}

TEST(Pool, ShrinksAlsoWhileCreatesKeepComing) {
  run_with_pool(128, [](Daemon& daemon) -> Task<> {
    co_await create_at_once(daemon, 5);
    for (int round = 0; round < 60; ++round) {
      if (round == 20) daemon.backend.memory.available_percent = 25;
      co_await (co_await daemon.create({.memory_mib = 256}))->remove(kOperator);
      co_await sleep_for(200ms);
    }
    EXPECT_LE(count_pooled(daemon), 2);
    co_await wait_until_pool_is_empty(daemon);
  });
}

}  // namespace
}  // namespace airlock::test
