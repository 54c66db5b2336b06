#include "disk/write_budget.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(WriteBudget, TheFastestWriterStopsFirstAndNoneGoesBelowTheFloor) {
  check_property([] {
    SteadyClock::time_point now;
    uint64_t free = *rc::gen::inRange<uint64_t>(kGiB, 2 * kGiB);
    const uint64_t fast_write = *rc::gen::inRange<uint64_t>(4 * kMiB, 16 * kMiB);
    const uint64_t slow_write = *rc::gen::inRange<uint64_t>(1, 64 * kKiB);
    disk::WriteBudget fast;
    disk::WriteBudget slow;
    const auto try_write = [&](disk::WriteBudget& budget, uint64_t bytes) {
      if (free < budget.free_bytes_needed(bytes, now)) return false;
      budget.record(bytes, now);
      free -= bytes;
      return true;
    };
    for (; try_write(fast, fast_write); now += 10ms) RC_ASSERT(try_write(slow, slow_write));
    RC_ASSERT(free > disk::kAmpleFreeBytes - kMiB);
    for (; try_write(slow, kMiB); now += 10s) {
    }
    RC_ASSERT(free >= disk::kLeastFreeBytes && free < disk::kLeastFreeBytes + (32 * kMiB));
  });
}

TEST(WriteBudget, APauseDoesNotRenewAShare) {
  const SteadyClock::time_point start;
  disk::WriteBudget budget;
  budget.record(100 * kMiB, start);
  const uint64_t needed = budget.free_bytes_needed(0, start);
  EXPECT_LT(budget.free_bytes_needed(0, start + 1h), needed);
  budget.skip(1h);
  EXPECT_EQ(budget.free_bytes_needed(0, start + 1h), needed);
}

}  // namespace
}  // namespace airlock::test
