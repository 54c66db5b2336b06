#include "base/clock.h"
#include "store/catalog/catalog.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(WebhookTable, BoundsWhatOneSandboxQueuesAndHowLongMessagesWait) {
  const OwnedFolder folder = scratch_folder();
  store::Catalog catalog(folder.path() / "db");
  store::WebhookTable table = catalog.webhooks();
  table.create({.project = kDefaultProject, .id = "hook"});
  catalog.add_event({kDefaultProject, "sandbox.created", "sb1"});
  const auto ask = [&](const std::string& id, const std::string& sandbox) {
    table.enqueue(kDefaultProject, {id, std::string(kApprovalWaiting)}, sandbox);
  };
  ask("other", "sb2");
  for (int i = 0; i < store::WebhookTable::kMostApprovalsOfSandbox + 3; ++i) ask(std::to_string(i), "sb1");
  ask("other", "sb2");
  EXPECT_EQ(table.count_messages("hook"), store::WebhookTable::kMostApprovalsOfSandbox + 2);
  EXPECT_EQ(table.all_of(kDefaultProject).at(0).dropped, 3);
  for (const char* expected : {"msg_", "other", "3"}) {
    const auto next = table.next_due("hook", now_ms()).value();
    EXPECT_THAT(next.message.id, testing::StartsWith(expected));
    table.note_delivery(next);
  }
  table.drop_older_than(now_ms() - 60'000);
  EXPECT_GT(table.count_messages("hook"), 0);
  table.drop_older_than(now_ms() + 1);
  EXPECT_EQ(table.count_messages("hook"), 0);
  EXPECT_EQ(table.all_of(kDefaultProject).at(0).dropped, store::WebhookTable::kMostApprovalsOfSandbox + 2);
}

}  // namespace
}  // namespace airlock::test
