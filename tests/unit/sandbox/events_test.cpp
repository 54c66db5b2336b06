#include "sandbox/events.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(Events, AReaderWhoHasMissedSomeCanTell) {
  sandbox::Events events(2);
  const int64_t start = events.latest("a");
  EXPECT_TRUE(events.has_gap_after("a", start - 1));
  EXPECT_TRUE(events.has_gap_after("a", start + 1));
  for (const char* id : {"1", "2"}) events.add("a", "sandbox.created", id, {});
  EXPECT_FALSE(events.has_gap_after("a", start));
  events.add("a", "sandbox.created", "3", {});
  EXPECT_TRUE(events.has_gap_after("a", start));
  EXPECT_FALSE(events.has_gap_after("a", start + 1));
  EXPECT_EQ(events.after("a", start + 1, 1).at(0).id, "2");
  EXPECT_TRUE(events.after("a", events.latest("a"), 10).empty());
}

TEST(Events, ACursorTellsNothingOfOtherProjects) {
  sandbox::Events events;
  const int64_t start = events.latest("a");
  events.add("b", "sandbox.created", "theirs", {});
  events.add("a", "sandbox.created", "ours", {});
  const auto seen = events.after("a", 0, 10);
  ASSERT_EQ(seen.size(), 1U);
  EXPECT_EQ(seen[0].cursor, start + 1);
}

}  // namespace
}  // namespace airlock::test
