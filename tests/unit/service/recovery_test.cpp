#include <list>
#include <random>

#include "harness.h"

namespace airlock::test {
namespace {

// What a client knows, from the calls that have returned, and so what no crash may undo.
struct Promises {
  std::vector<std::string>
      notes;  // The sandbox "box" has one of these in memory. Empty if it need not exist.
  bool has_snapshot = false;
  bool is_removed = false;
};

Task<> go_through_every_change(Daemon& daemon, Promises& promises) {
  const auto box = co_await daemon.service.launcher().create(kOperator, {.overrides = {.name = "box"}},
                                                             Idempotency{"key", ""});
  promises.notes = {"", "first"};
  co_await write_to(box, "/dev/shm/note", "first");
  promises.notes = {"first"};
  co_await daemon.snapshot(box, "saved");
  promises.has_snapshot = true;
  co_await box->pause(kOperator);
  co_await box->change_policy(kOperator, {{.allow = {policy::Entry::parse("a.test")}}},
                              service::Sandbox::Change::add);
  co_await box->suspend(kOperator);
  promises.notes = {"first", "second"};
  co_await write_to(box, "/dev/shm/note", "second");
  promises.notes = {"second"};
  co_await daemon.fork(box);
  promises.notes = {"first", "second"};
  co_await daemon.roll_back(box, "saved");
  promises = {.notes = {"first"}};
  co_await daemon.service.snapshots().remove(kDefaultProject, "saved", Cause::request_of(kOperator));
  promises.notes.clear();
  co_await box->remove(kOperator);
  promises.is_removed = true;
}

Task<> check_promises(Daemon& daemon, Promises promises) {
  co_await daemon.expect_consistency();
  if (!promises.notes.empty()) {
    const auto retry = co_await daemon.service.launcher().create(kOperator, {}, Idempotency{"key", ""});
    EXPECT_EQ(retry->record().name, "box");
    EXPECT_THAT(promises.notes, testing::Contains(co_await run_in(retry, "cat /dev/shm/note")));
  }
  if (promises.is_removed) EXPECT_THAT(co_await failure_of(daemon.find("box")), HasSubstr("no sandbox"));
  if (promises.has_snapshot)
    EXPECT_EQ(co_await run_in(co_await daemon.create({.source = "saved"}), "cat /dev/shm/note"), "first");
}

TEST(Recovery, ACrashBetweenAnyTwoStepsLosesNothingThatWasPromised) {
  const StateFolder state;
  Promises promises;
  std::list<std::pair<StateFolder, Promises>> crashes;
  std::string last_fingerprint;
  state.run([&](Daemon& daemon) { return go_through_every_change(daemon, promises); },
            [&] {
              const std::string fingerprint = fingerprint_of(state.path());
              if (std::exchange(last_fingerprint, fingerprint) != fingerprint)
                crashes.emplace_back(state.path(), promises);
            });
  EXPECT_GT(crashes.size(), 80U);
  for (size_t number = 0; !crashes.empty() && !HasFailure(); crashes.pop_front()) {
    SCOPED_TRACE(fmt::format("crash point {}", ++number));
    crashes.front().first.run([&](Daemon& daemon) { return check_promises(daemon, crashes.front().second); });
  }
}

Task<> fail_one_operation(Daemon& daemon, size_t failing, bool& has_failed) {
  size_t count = 0;
  daemon.backend.before_operation = [&](std::string_view operation) {
    if (++count == failing) fail(Code::internal, "an injected failure of {}", operation);
  };
  Promises promises;
  // Some failures are made up for, and the others reach the client.
  EXPECT_THAT(co_await failure_of(go_through_every_change(daemon, promises)),
              testing::AnyOf("(no error)", HasSubstr("injected failure"), HasSubstr("same randomness")));
  has_failed = count >= failing;
  co_await check_promises(daemon, promises);
}

TEST(Recovery, AFailureOfAnyOneOperationOfAGuestLosesNothingThatWasPromised) {
  size_t failing = 0;
  for (bool has_failed = true; has_failed && !HasFailure();) {
    SCOPED_TRACE(fmt::format("operation {}", ++failing));
    StateFolder().run([&](Daemon& daemon) { return fail_one_operation(daemon, failing, has_failed); });
  }
  EXPECT_GT(failing, 60U);
}

Task<> act_at_random(Daemon& daemon, std::mt19937 random) {
  for (int step = 0; step < 12; ++step) {
    const std::string name = fmt::format("box{}", random() % 2);
    SandboxHandle box;
    if (co_await attempt(store_result(daemon.find(name), box))) {
      co_await failure_of(daemon.create_named(name));
      continue;
    }
    const service::Grant grant{{.allow = {policy::Entry::parse(fmt::format("host{}.test", random() % 99))}}};
    const std::vector<std::function<Task<std::string>()>> actions{
        [&] { return failure_of(box->pause(kOperator)); },
        [&] { return failure_of(box->suspend(kOperator)); },
        [&] { return failure_of(run_in(box, "true")); },
        [&] { return failure_of(daemon.snapshot(box, "saved")); },
        [&] { return failure_of(daemon.roll_back(box, "saved")); },
        [&] { return failure_of(daemon.fork(box)); },
        [&] { return failure_of(box->change_policy(kOperator, grant, service::Sandbox::Change::replace)); },
        [&] { return failure_of(box->remove(kOperator)); },
        [&] { return failure_of(daemon.service.snapshots().remove(kDefaultProject, "saved", {})); }};
    const std::string outcome = co_await actions[random() % actions.size()]();
    EXPECT_TRUE(contains_any(outcome, {"(no error)", "removed", "there is no snapshot", "already a snapshot",
                                       "was suspended", "was rolled back"}))
        << outcome;
  }
}

Task<> race_clients(Daemon& daemon, unsigned seed) {
  TaskGroup clients(co_await this_executor);
  for (unsigned client = 0; client < 4; ++client)
    clients.spawn(act_at_random(daemon, std::mt19937((seed * 4) + client)));
  co_await clients.drain();
}

TEST(Races, SeededClientsLeaveEverythingConsistentAlsoForTheNextDaemon) {
  for (unsigned seed = 0; seed < 10 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const StateFolder state;
    state.run([&](Daemon& daemon) { return race_clients(daemon, seed); });
    state.run([](Daemon&) { return yield(); });
  }
}

}  // namespace
}  // namespace airlock::test
