#include "model/lifetime.h"

#include "support.h"

namespace airlock::test {
namespace {

using State = SandboxState;

TEST(Lifetime, OnlyGivingItsLengthRenewsADeadline) {
  const Lifetime first = changed({}, {.ttl_ms = 5000}, 100);
  EXPECT_EQ(changed(first, {.idle_timeout_ms = 0, .on_deadline = Expiry::remove}, 200).deadline, 5100);
  EXPECT_EQ(changed(first, {.ttl_ms = 5000}, 200).deadline, 5200);
  EXPECT_FALSE(changed(first, {.ttl_ms = 0}, 200).deadline);
  EXPECT_THAT(error_of([&] { changed(first, {.ttl_ms = INT64_MAX}, 0); }), HasSubstr("ten years"));
}

TEST(Lifetime, ADeadlineThatHasPassedDoesNotBecomeARemoval) {
  EXPECT_EQ(changed(changed({}, {.ttl_ms = 5000}, 0), {.on_deadline = Expiry::remove}, 9000).deadline, 14000);
}

TEST(Lifetime, TheEarlierOfIdlenessAndTheDeadlineIsNext) {
  SandboxRecord record{.state = State::running,
                       .lifetime = changed({}, {2000, {}, {}, 5000, Expiry::remove}, 0)};
  EXPECT_EQ(next_due(record, 500ms, 0).value().in, 1500ms);
  EXPECT_EQ(next_due(record, 0ms, 4000).value().in, 1000ms);
  EXPECT_EQ(next_due(record, 1h, 5000).value().action, Expiry::remove);
  record.state = State::suspended;
  EXPECT_EQ(next_due(record, 1h, 0).value().in, 5000ms);
  record.lifetime = {};
  EXPECT_FALSE(next_due(record, 1000h, 0));
}

TEST(Lifetime, ARetentionRemovesOnlyASandboxThatIsSuspended) {
  SandboxRecord record{.state = State::suspended, .lifetime = {.idle_timeout_ms = 0}};
  record.e2b = {.paused_retention_seconds = 3600, .paused_at = 1000};
  const auto due = next_due(record, 0ms, 2000).value();
  EXPECT_EQ(std::pair(due.in, due.action), std::pair(Duration(3599s), Expiry::remove));
  record.state = State::running;
  EXPECT_FALSE(next_due(record, 0ms, 2000));
}

}  // namespace
}  // namespace airlock::test
