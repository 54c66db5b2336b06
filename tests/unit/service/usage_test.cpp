#include "harness.h"

namespace airlock::test {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::Le;

Task<std::vector<StoredUsageRecord>> usage_in(Daemon& daemon, UsageFilter filter = {}) {
  co_return (co_await daemon.service.list_usage(kDefaultProject, std::move(filter), {})).items;
}

auto about(Duration time) { return AllOf(Ge(time.count()), Le((time + 5s).count())); }

TEST(UsageRecord, CountsEachGuestOnceHoweverOftenItIsRead) {
  SandboxRecord sandbox{.id = "sb1", .memory_mib = 100, .guest_started_at = 1000};
  StoredUsageRecord usage;
  usage.advance(sandbox, UsageReading{"run-a", 10, 1, 2, 5}, 2000);
  usage.advance(sandbox, UsageReading{"run-a", 30, 3, 4, 7}, 3000);
  // Its VMM has ended, and the clock has been set back.
  usage.advance(sandbox, UsageReading{"run-a", 0, 0, 0, 7}, 2500);
  usage.advance(sandbox, UsageReading{"run-a", 30, 3, 4, 7}, 3000);
  sandbox.guest_started_at = 10'000;
  usage.advance(sandbox, UsageReading{"run-b", 5, 1, 1, 1}, 11'000);
  usage.advance(sandbox, std::nullopt, 20'000);
  EXPECT_EQ(encode(usage.totals), encode(UsageTotals{.guest_ms = 3000,
                                                     .cpu_ms = 35,
                                                     .memory_mib_ms = 300'000,
                                                     .disk_mib_ms = (5 * 2000) + (7 * 8000) + 9000,
                                                     .sent_bytes = 4,
                                                     .received_bytes = 5}));
}

SERVICE_TEST(Usage, CountsTheTimeWithAGuestAcrossSuspendsAndRollbacksAndOutlivesItsSandbox) {
  const service::CreateSpec spec{
      .overrides = {.labels = {{"user", "7"}}, .lifetime = {.idle_timeout_ms = 0}}};
  const auto sandbox = co_await daemon.create(spec);
  const SnapshotRecord snapshot = co_await daemon.snapshot(sandbox);
  co_await sleep_for(90s);
  EXPECT_THAT((co_await usage_in(daemon)).at(0).totals.guest_ms, about(1min));
  co_await sandbox->suspend(kOperator);
  co_await sleep_for(1h);
  co_await sandbox->resume(kOperator);
  co_await sleep_for(20s);
  co_await daemon.roll_back(sandbox, snapshot.id);
  co_await sleep_for(10s);
  co_await sandbox->remove(kOperator);

  const StoredUsageRecord usage = (co_await usage_in(daemon, {.labels = {{"user", "7"}}})).at(0);
  EXPECT_THAT(usage.totals.guest_ms, about(2min));
  EXPECT_EQ(usage.totals.memory_mib_ms, usage.totals.guest_ms * sandbox->record().memory_mib);
  EXPECT_TRUE(usage.removed_at);
  EXPECT_TRUE((co_await usage_in(daemon, {.labels = {{"user", "8"}}})).empty());
  EXPECT_TRUE((co_await usage_in(daemon, {.updated_since = now_ms() + 1000})).empty());
}

SERVICE_TEST(Usage, CountsAShortLivedWriterOfAVolume) {
  co_await daemon.service.volumes().create(kOperator, {.name = "data", .size_mib = 16});
  const service::CreateSpec spec{.volumes = {{"data", "/data"}}};
  const auto sandbox = co_await daemon.create(spec);
  co_await sleep_for(20s);
  co_await sandbox->remove(kOperator);
  EXPECT_THAT((co_await usage_in(daemon, {.sandbox = sandbox->record().id})).at(0).totals.guest_ms,
              about(20s));
}

}  // namespace
}  // namespace airlock::test
