#include "harness.h"

namespace airlock::test {
namespace {

SERVICE_TEST(Lifecycle, EachChangeHasItsEventAndItsCause) {
  const auto box = co_await daemon.create({.overrides = {.labels = {{"team", "a"}}}});
  co_await write_to(box, "/dev/shm/note", "in memory");
  co_await box->pause(kOperator);
  co_await box->suspend(kOperator);
  EXPECT_EQ(daemon.guest_of(box), nullptr);
  EXPECT_EQ(co_await run_in(box, "cat /dev/shm/note"), "in memory");
  co_await box->remove({kDefaultProject, "key:k"});
  EXPECT_THAT(daemon.events_of(box->record().id),
              ElementsAre("sandbox.created: request", "sandbox.paused: request", "sandbox.suspended: request",
                          "sandbox.resumed: use", "sandbox.removed: request"));
  const EventRecord last = daemon.service.events().after(kDefaultProject, 0, 10).back();
  EXPECT_EQ(std::pair(last.cause.actor, last.labels),
            std::pair(std::string("key:k"), StringMap{{"team", "a"}}));
}

SERVICE_TEST(Lifecycle, AForkAndARollbackHaveTheMemoryOfTheirMoment) {
  const auto parent = co_await daemon.create();
  co_await write_to(parent, "/dev/shm/note", "first");
  const auto snapshot = co_await daemon.snapshot(parent);
  co_await write_to(parent, "/dev/shm/note", "second");
  const auto child = co_await daemon.fork(parent);
  co_await daemon.roll_back(parent, snapshot.id);
  EXPECT_EQ(co_await run_in(parent, "cat /dev/shm/note"), "first");
  EXPECT_EQ(co_await run_in(child, "hostname; cat /dev/shm/note"), child->record().id + "\nsecond");
}

SERVICE_TEST(Lifecycle, AGuestThatDiesKeepsItsDisk) {
  const auto box = co_await daemon.create();
  co_await write_to(box, "/root/file", "on disk");
  co_await write_to(box, "/dev/shm/file", "in memory");
  daemon.guest_of(box)->kill();
  co_await sleep_for(1s);
  EXPECT_THAT(co_await failure_of(run_in(box, "true")), HasSubstr("is dead"));
  co_await box->boot_from_disk(kOperator);
  EXPECT_EQ(co_await run_in(box, "cat /root/file; cat /dev/shm/file"), "on disk");
}

SERVICE_TEST(Lifecycle, AGuestThatDoesNotAnswerCanBePausedAndRemovedButNotCopied) {
  const auto box = co_await daemon.create();
  daemon.guest_of(box)->agent_is_stalled = true;
  co_await box->pause(kOperator);
  EXPECT_THAT(co_await failure_of(daemon.fork(box)), HasSubstr("same randomness"));
  const auto begun = SteadyClock::now();
  co_await both(discard_result(failure_of(box->resume(kOperator))), box->remove(kOperator));
  EXPECT_LT(elapsed_since(begun), 10s);
}

SERVICE_TEST(Lifecycle, ARevocationDoesNotWaitForACaptureThatTheGuestStalls) {
  const auto box = co_await daemon.create({.overrides = {.allow = {{policy::Entry::parse("a.test")}}}});
  const auto guest = daemon.guest_of(box);
  guest->agent_is_stalled = true;
  TaskGroup captures(co_await this_executor);
  captures.spawn(discard_result(daemon.snapshot(box)));
  co_await sleep_for(1s);
  const auto begun = SteadyClock::now();
  co_await box->change_policy(kOperator, {}, service::Sandbox::Change::replace);
  EXPECT_LT(elapsed_since(begun), 1s);
  EXPECT_TRUE(guest->state.rulebook.value().policy.allow.empty());
  guest->agent_is_stalled = false;
  guest->note_change();
  co_await captures.drain();
}

SERVICE_TEST(Lifecycle, ASecretsNewValueAndItsRemovalReachTheGateway) {
  auto& secrets = daemon.service.secrets();
  co_await secrets.set(kOperator, "KEY", {.value = "first", .rules = rules({"a.test"})});
  const auto box = co_await daemon.create({.overrides = {.secrets = {{{.name = "KEY"}}}}});
  co_await secrets.set(kOperator, "KEY", {.value = "second"});
  EXPECT_THAT(daemon.guest_of(box)->state.secret_values, ElementsAre("second"));
  EXPECT_THAT(co_await run_in(box, "printenv KEY"), testing::StartsWith("airlock"));
  co_await secrets.remove(kOperator, "KEY");
  EXPECT_THAT(daemon.guest_of(box)->state.secret_values, ElementsAre());
}

Task<> take_from_pool(Daemon& daemon) {
  co_await daemon.create();
  co_await sleep_for(20s);
  const Idempotency key{"key", "request"};
  const auto box = co_await daemon.service.launcher().create(kOperator, {}, key);
  EXPECT_EQ(box->record().started_by, StartedBy::pool);
  EXPECT_EQ(co_await run_in(box, "hostname"), box->record().id + "\n");
  EXPECT_EQ(co_await daemon.service.launcher().create(kOperator, {}, key), box);
  co_await sleep_for(15min);
  for (const auto& guest : daemon.backend.guests()) EXPECT_FALSE(guest->state.ends_with_daemon);
}

TEST(Pool, AGuestTakesItsSandboxsIdAndWhatIsNotAskedForIsLetGo) {
  StateFolder state;
  state.options.pool = 1;
  state.run(take_from_pool);
}

SERVICE_TEST(Expiry, AnIdleSandboxIsSuspendedAQuarterOfAnHourAfterItsLastCommand) {
  const auto box = co_await daemon.create();
  co_await box->start_command(kOperator, {.argv = {"sleep", "1200"}});
  co_await sleep_for(34min);
  EXPECT_EQ(box->record().state, State::running);
  co_await sleep_for(2min);
  EXPECT_EQ(daemon.events_of(box->record().id).back(), "sandbox.suspended: idle");
}

SERVICE_TEST(Expiry, ADeadlineCanBeRenewedAndAlsoRemovesASuspendedSandbox) {
  const auto box =
      co_await daemon.create({.overrides = {.lifetime = {.ttl_ms = 60'000, .on_deadline = Expiry::remove}}});
  co_await sleep_for(59s);
  co_await box->update({.lifetime = {.ttl_ms = 3'600'000}});
  co_await sleep_for(59min);
  EXPECT_EQ(box->record().state, State::suspended);
  co_await sleep_for(61s);
  EXPECT_EQ(daemon.events_of(box->record().id).back(), "sandbox.removed: deadline");
}

SERVICE_TEST(Expiry, ALeaseRunsOutUnlessItIsRenewedOrItsCheckFails) {
  std::vector<SandboxHandle> boxes;
  for (const char* check : {"true", "true", "false"}) {
    boxes.push_back(co_await daemon.create({.overrides = {.lease_ms = 10'000}}));
    co_await boxes.back()->update({.lease_check = {{check}}});
    boxes.back()->lease().renew();
  }
  for (int round = 0; round < 5; ++round) {
    co_await sleep_for(9s);
    boxes[0]->lease().renew();
  }
  EXPECT_THAT((std::vector{boxes[0]->record().state, boxes[1]->record().state, boxes[2]->record().state}),
              ElementsAre(State::running, State::removing, State::suspended));
}

SERVICE_TEST(Expiry, ASnapshotGoesAtItsTime) {
  const auto box = co_await daemon.create();
  const auto snapshot = co_await daemon.service.snapshots().create(kOperator, *box, {.ttl_ms = 600'000});
  co_await sleep_for(599s);
  EXPECT_THAT(daemon.events_of(snapshot.id), ElementsAre("snapshot.created: request"));
  co_await sleep_for(2s);
  EXPECT_EQ(daemon.events_of(snapshot.id).back(), "snapshot.removed: deadline");
}

SERVICE_TEST(Admission, CreatesThatRaceCannotPassAQuotaOrShareAName) {
  co_await daemon.service.projects().change_quota(kOperator, kDefaultProject, {.sandboxes = 3});
  std::vector<std::string> outcomes(8);
  TaskGroup creates(co_await this_executor);
  for (auto& outcome : std::span(outcomes).first(2))
    creates.spawn(store_result(failure_of(daemon.create_named("twin")), outcome));
  co_await creates.drain();
  for (auto& outcome : std::span(outcomes).subspan(2))
    creates.spawn(store_result(failure_of(daemon.create()), outcome));
  co_await creates.drain();
  EXPECT_THAT(outcomes, testing::Contains("(no error)").Times(3));
  EXPECT_THAT(outcomes, testing::Contains(HasSubstr("already a sandbox named")).Times(1));
  EXPECT_THAT(outcomes, testing::Contains(HasSubstr("quota of sandboxes")).Times(4));
}

SERVICE_TEST(Admission, ASuspendedSandboxFreesItsCpuAndNeedsItToWake) {
  co_await daemon.service.projects().change_quota(kOperator, kDefaultProject, {.cpus = 1});
  const auto first = co_await daemon.create();
  EXPECT_THAT(co_await failure_of(daemon.fork(first)), HasSubstr("quota of CPUs"));
  co_await first->suspend(kOperator);
  const auto second = co_await daemon.create();
  EXPECT_THAT(co_await failure_of(run_in(first, "true")), HasSubstr("quota of CPUs"));
  co_await second->remove(kOperator);
  EXPECT_EQ(co_await run_in(first, "echo awake"), "awake\n");
}

SERVICE_TEST(Retries, GetTheFirstSandboxAndTheFirstCommand) {
  const auto create = [&](const char* request) {
    return daemon.service.launcher().create(kOperator, {}, Idempotency{"make", request});
  };
  daemon.backend.before_operation = [](std::string_view operation) {
    if (operation == "configure") fail(Code::internal, "not this time");
  };
  EXPECT_THAT(co_await failure_of(create("one")), HasSubstr("not this time"));
  daemon.backend.before_operation = [](std::string_view) {};
  SandboxHandle first;
  SandboxHandle retry;
  co_await both(store_result(create("one"), first), store_result(create("one"), retry));
  EXPECT_EQ(first, retry);
  EXPECT_THAT(co_await failure_of(create("two")), HasSubstr("used for another request"));

  const Idempotency key{"run", "cat"};
  for (const char* content : {"first", "second"}) {
    co_await write_to(first, "/file", content);
    EXPECT_EQ(co_await run_in(first, "cat /file", key), "first");
  }
  co_await daemon.roll_back(first, (co_await daemon.snapshot(first)).id);
  EXPECT_THAT(co_await failure_of(run_in(first, "cat /file", key)), HasSubstr("rolled back"));
  co_await first->remove(kOperator);
  EXPECT_THAT(co_await failure_of(create("one")), HasSubstr("has been removed"));
}

}  // namespace
}  // namespace airlock::test
