#include "harness.h"

namespace airlock::test {
namespace {

EventRecord happening(std::string id, std::string project = "a") {
  return {std::move(project), "sandbox.created", std::move(id)};
}

std::vector<std::string> ids_after(const service::Events& events, int64_t cursor) {
  std::vector<std::string> ids;
  for (const auto& event : events.after("a", cursor, 10))
    ids.push_back(event.type == "gap" ? "gap" : event.id);
  return ids;
}

SERVICE_TEST(Events, OutliveTheDaemonAndAReaderWhoHasMissedOneCanTell) {
  store::Catalog catalog(daemon.layout.catalog());
  service::Events events(catalog);
  co_await events.add(happening("1"));
  const int64_t first = events.latest("a");
  co_await events.add(happening("theirs", "b"));
  co_await events.commit(happening("not stored"), [](const EventRecord&) {});
  co_await failure_of(
      events.commit(happening("failed"), [](const EventRecord&) { fail(Code::disk_full, "full"); }));
  co_await events.add(happening("2"));
  EXPECT_THAT(ids_after(events, first), ElementsAre("not stored", "2"));

  const service::Events later(catalog);
  EXPECT_THAT(ids_after(later, 0), ElementsAre("1"));
  EXPECT_THAT(ids_after(later, first), ElementsAre("gap"));
  EXPECT_THAT(ids_after(later, later.after("a", first, 1).at(0).cursor), ElementsAre("2"));
  EXPECT_THAT(ids_after(later, later.latest("a")), ElementsAre());
  EXPECT_THAT(ids_after(later, later.latest("a") + 1), ElementsAre("gap"));
}

SERVICE_TEST(Events, OnlyTheLatestAreKept) {
  store::Catalog catalog(daemon.layout.catalog());
  service::Events events(catalog);
  co_await events.add(happening("oldest"));
  for (int64_t count = 0; count < store::Catalog::kKeptEvents; ++count) catalog.add_event(happening("newer"));
  const auto kept = catalog.all_events();
  EXPECT_EQ(std::pair(std::ssize(kept), kept.front().id),
            std::pair(store::Catalog::kKeptEvents, std::string("newer")));
}

}  // namespace
}  // namespace airlock::test
