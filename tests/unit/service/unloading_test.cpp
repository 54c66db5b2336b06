// A suspended sandbox that nobody holds is only a row of the catalog.
#include "harness.h"

namespace airlock::test {
namespace {

// Returns its id, once it has been unloaded.
Task<std::string> make_unloaded(Daemon& daemon, service::SandboxOverrides overrides) {
  auto box = co_await daemon.create({.overrides = std::move(overrides)});
  const std::string id = box->record().id;
  co_await write_to(box, "/dev/shm/note", "in memory");
  co_await box->suspend(kOperator);
  const std::weak_ptr watched = std::exchange(box, nullptr);
  co_await sleep_for(3min);
  EXPECT_TRUE(watched.expired());
  co_return id;
}

SERVICE_TEST(Unloading, ASuspendedSandboxIsListedAndCountedWithoutBeingLoaded) {
  const std::string id = co_await make_unloaded(daemon, {.name = "box", .labels = {{"team", "a"}}});
  auto& sandboxes = daemon.service.sandboxes();
  const auto listed = co_await sandboxes.list_all(kDefaultProject, {State::suspended, {{"team", "a"}}});
  EXPECT_EQ(listed.items.at(0).sandbox->record().name, "box");
  EXPECT_TRUE((co_await sandboxes.list_all(kDefaultProject, {State::running})).items.empty());
  EXPECT_EQ((co_await sandboxes.statuses()).at(0).id, id);
  auto search = daemon.service.search_audit({.project = kDefaultProject, .labels = {{"team", "a"}}}, "");
  EXPECT_EQ((co_await search.read(1)).records.at(0).at("sandbox_name"), "box");
  EXPECT_EQ((co_await daemon.service.usage_of(kDefaultProject)).sandboxes, 1U);
  EXPECT_TRUE(sandboxes.loaded().empty());
}

SERVICE_TEST(Unloading, CallersThatRaceGetOneObjectWhichWakesWithItsMemory) {
  const std::string id = co_await make_unloaded(daemon, {.name = "box"});
  SandboxHandle by_name;
  SandboxHandle by_id;
  co_await both(store_result(daemon.find("box"), by_name), store_result(daemon.find(id), by_id));
  EXPECT_EQ(by_name, by_id);
  EXPECT_EQ(co_await run_in(by_id, "cat /dev/shm/note"), "in memory");
  // It is looked after again.
  co_await sleep_for(16min);
  EXPECT_EQ(by_id->record().state, State::suspended);
}

SERVICE_TEST(Unloading, OneThatIsHeldStaysLoaded) {
  const auto box = co_await daemon.create();
  co_await box->suspend(kOperator);
  co_await sleep_for(10min);
  EXPECT_EQ(daemon.service.sandboxes().find_loaded(box->record().id), box);
}

SERVICE_TEST(Unloading, ADeadlineStillRemovesItOnTime) {
  const int64_t deadline = now_ms() + Duration(1h).count();
  const std::string id = co_await make_unloaded(
      daemon, {.lifetime = {.ttl_ms = Duration(1h).count(), .on_deadline = Expiry::remove}});
  co_await sleep_for(Duration(deadline - now_ms()) - 5s);
  EXPECT_EQ(daemon.events_of(id).back(), "sandbox.suspended: request");
  co_await sleep_for(15s);
  EXPECT_EQ(daemon.events_of(id).back(), "sandbox.removed: deadline");
}

SERVICE_TEST(Unloading, ItKeepsItsLogWhichHearsOfAChangeToItsSecret) {
  const service::SecretSpec spec{.value = "a-value-of-some-length", .rules = rules({"a.test"})};
  co_await daemon.service.secrets().set(kOperator, "KEY", spec);
  const std::string id =
      co_await make_unloaded(daemon, {.secrets = std::vector<policy::BindingSpec>{{.name = "KEY"}}});
  co_await daemon.service.secrets().remove(kOperator, "KEY");
  auto search = daemon.service.search_audit({kDefaultProject, id}, "");
  EXPECT_EQ((co_await search.read(100)).records.back().at("kind"), "secret");
}

TEST(Unloading, ALaterDaemonUnloadsItToo) {
  const StateFolder folder;
  folder.run([](Daemon& daemon) { return discard_result(make_unloaded(daemon, {})); });
  folder.run([](Daemon& daemon) -> Task<> {
    co_await sleep_for(3min);
    EXPECT_TRUE(daemon.service.sandboxes().loaded().empty());
  });
}

}  // namespace
}  // namespace airlock::test
