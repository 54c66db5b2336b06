#include <list>

#include "harness.h"

namespace airlock::test {
namespace {

Task<VolumeRecord> make_volume(Daemon& daemon, std::string name, std::optional<std::string> source = {}) {
  return daemon.service.volumes().create(
      kOperator, {.name = std::move(name), .size_mib = 16, .source = std::move(source)});
}

Task<SandboxHandle> make_writer(Daemon& daemon, std::string volume = "data",
                                std::string source = kBaseTemplate) {
  return daemon.create({.source = std::move(source), .volumes = {{std::move(volume), "/data"}}});
}

Task<SandboxHandle> make_reader(Daemon& daemon, std::string volume = "data") {
  return daemon.create({.volumes = {{std::move(volume), "/data", /*read_only=*/true}}});
}

Task<std::string> note_in(SandboxHandle sandbox) { return run_in(std::move(sandbox), "cat /data/note"); }

SERVICE_TEST(Volumes, ASecondWriterIsRefusedWithTheNameOfTheFirstHoweverTheyRace) {
  co_await make_volume(daemon, "data");
  std::array<std::string, 2> outcomes;
  co_await both(store_result(failure_of(make_writer(daemon)), outcomes[0]),
                store_result(failure_of(make_writer(daemon)), outcomes[1]));
  const std::string first = (co_await daemon.service.volumes().find(kDefaultProject, "data")).writer.value();
  EXPECT_THAT(outcomes, testing::UnorderedElementsAre("(no error)", HasSubstr(first)));
  const auto writer = co_await daemon.find(first);
  co_await writer->suspend(kOperator);
  EXPECT_THAT(co_await failure_of(make_writer(daemon)), HasSubstr(first));
  EXPECT_THAT(co_await failure_of(daemon.service.volumes().remove(kOperator, "data")), HasSubstr(first));
  co_await writer->remove(kOperator);
  co_await make_writer(daemon);
}

SERVICE_TEST(Volumes, ReadersAndClonesGetTheLatestContentAndShareItWhileItIsUnchanged) {
  const std::string id = (co_await make_volume(daemon, "data")).id;
  const auto writer = co_await make_writer(daemon);
  co_await write_to(writer, "/data/note", "first");
  const auto early = co_await make_reader(daemon);
  co_await make_reader(daemon);
  EXPECT_THAT(daemon.events_of(id), ElementsAre("volume.created: request", "volume.saved: request"));
  // Only in the page cache.
  daemon.guest_of(writer)->state.memory.files["/data/note"] = "second";
  co_await make_volume(daemon, "copy", "data");
  co_await write_to(writer, "/data/note", "third");
  co_await writer->suspend(kOperator);
  EXPECT_EQ(co_await note_in(co_await make_reader(daemon)), "third");
  EXPECT_EQ(writer->record().state, State::suspended);
  EXPECT_EQ(co_await note_in(co_await make_writer(daemon, "copy")), "second");
  co_await writer->remove(kOperator);
  co_await daemon.service.volumes().remove(kOperator, "data");
  co_await early->suspend(kOperator);
  co_await early->boot_from_disk(kOperator);
  EXPECT_EQ(co_await note_in(early), "first");
  // The quota counts the clone, and each of the two old versions that readers still have.
  EXPECT_EQ((co_await daemon.service.usage_of(kDefaultProject)).disk_mib,
            (3 * 16) + footprint_of_running(kDefaultSize, 4).disk_mib);
  for (const auto& [sandbox_id, sandbox] : service::SandboxMap(daemon.service.sandboxes().loaded()))
    co_await sandbox->remove(kOperator);
  EXPECT_EQ((co_await daemon.service.usage_of(kDefaultProject)).disk_mib, 16U);
}

SERVICE_TEST(Volumes, NoRollbackRewindsOneAndNoSnapshotHasOne) {
  co_await make_volume(daemon, "data");
  const auto writer = co_await make_writer(daemon);
  co_await write_to(writer, "/data/note", "old");
  co_await writer->suspend(kOperator);
  const SnapshotRecord snapshot = co_await daemon.snapshot(writer, "saved");
  EXPECT_FALSE(fs::exists(daemon.layout.snapshots() / snapshot.id / "volume0"));
  co_await write_to(writer, "/data/note", "new");
  daemon.guest_of(writer)->state.memory.files["/data/note"] = "newest";
  co_await daemon.roll_back(writer, "saved");
  EXPECT_EQ(co_await note_in(writer), "newest");
  EXPECT_EQ(co_await note_in(co_await daemon.create({.source = "saved"})), "");

  co_await daemon.snapshot(co_await daemon.create(), "plain");
  EXPECT_THAT(co_await failure_of(daemon.roll_back(writer, "plain")), HasSubstr("--cold"));
  co_await daemon.service.launcher().roll_back(kOperator, writer, "plain", service::SnapshotUse::cold_boot);
  co_await writer->remove(kOperator);
  EXPECT_EQ(co_await note_in(co_await make_writer(daemon, "data", "saved")), "newest");
}

SERVICE_TEST(Volumes, EachChildOfAForkHasAVolumeOfItsOwnWhichCountsAgainstTheQuota) {
  co_await make_volume(daemon, "data");
  const auto parent = co_await make_writer(daemon);
  co_await write_to(parent, "/data/note", "parent");
  const auto child = co_await daemon.fork(parent);
  const auto grandchild = co_await daemon.fork(child);
  co_await write_to(child, "/data/note", "child");
  for (const auto& sandbox : {child, grandchild}) co_await sandbox->remove(kOperator);
  EXPECT_EQ(co_await note_in(co_await make_reader(daemon, "data-" + child->record().id)), "child");
  EXPECT_EQ(co_await note_in(co_await make_reader(daemon, "data-" + grandchild->record().id)), "parent");
  EXPECT_EQ(co_await note_in(parent), "parent");
  EXPECT_EQ((co_await daemon.service.usage_of(kDefaultProject)).disk_mib,
            (3 * 16) + footprint_of_running(kDefaultSize, 3).disk_mib);
}

SERVICE_TEST(Volumes, AWriterThatDoesNotAnswerIsRemovedAndItsVolumeSaysWhatItMayLack) {
  co_await make_volume(daemon, "data");
  const auto writer = co_await make_writer(daemon);
  co_await write_to(writer, "/data/note", "synced");
  daemon.guest_of(writer)->agent_is_stalled = true;
  co_await writer->remove(kOperator);
  EXPECT_THAT((co_await daemon.service.volumes().find(kDefaultProject, "data")).damage.value_or(""),
              HasSubstr("page cache"));
  EXPECT_EQ(co_await note_in(co_await make_reader(daemon)), "synced");
}

TEST(Volumes, MountsThatCannotBeAreRefused) {
  const std::vector<std::pair<VolumeMounts, std::string>> cases{
      {{{"a", "a", "data"}}, "absolute path"},
      {{{"a", "a", "/x/.."}}, "absolute path"},
      {{{"a", "a", "/proc/x"}}, "in /proc"},
      {{{"a", "a", "/x"}, {"a", "a", "/y"}}, "given twice"},
      {{{"a", "a", "/x/"}, {"b", "b", "/x/y"}}, "inside the other"}};
  for (auto each : cases) EXPECT_THAT(error_of([&] { validate_mounts(each.first); }), HasSubstr(each.second));
}

// `notes` has what the volume may hold, from the calls that have returned. It is empty if there need be no
// volume.
Task<> use_volume_in_every_way(Daemon& daemon, std::vector<std::string>& notes) {
  const auto write = [&](const SandboxHandle& sandbox, const std::string& note) {
    notes.push_back(note);
    return write_to(sandbox, "/data/note", note);
  };
  co_await make_volume(daemon, "data");
  notes = {""};
  const auto writer = co_await make_writer(daemon);
  co_await daemon.snapshot(writer, "saved");
  co_await write(writer, "first");
  notes = {"first"};
  co_await make_reader(daemon);
  co_await daemon.roll_back(writer, "saved");
  co_await daemon.fork(writer);
  co_await writer->suspend(kOperator);
  co_await write(writer, "second");
  notes = {"second"};
  co_await writer->remove(kOperator);
}

Task<> check_volume(Daemon& daemon, std::vector<std::string> notes) {
  if (notes.empty()) co_return;
  EXPECT_THAT(notes, testing::Contains(co_await note_in(co_await make_reader(daemon))));
  for (const auto& [sandbox_id, sandbox] : service::SandboxMap(daemon.service.sandboxes().loaded()))
    co_await sandbox->remove(kOperator);
  EXPECT_THAT(notes, testing::Contains(co_await note_in(co_await make_writer(daemon))));
}

TEST(Volumes, ACrashBetweenAnyTwoStepsLosesNothingThatWasSynced) {
  const StateFolder state;
  std::vector<std::string> notes;
  std::list<std::pair<StateFolder, std::vector<std::string>>> crashes;
  std::string last_fingerprint;
  state.run([&](Daemon& daemon) { return use_volume_in_every_way(daemon, notes); },
            [&] {
              const std::string fingerprint = fingerprint_of(state.path());
              if (std::exchange(last_fingerprint, fingerprint) != fingerprint)
                crashes.emplace_back(state.path(), notes);
            });
  EXPECT_GT(crashes.size(), 80U);
  for (size_t number = 0; !crashes.empty() && !HasFailure(); crashes.pop_front()) {
    SCOPED_TRACE(fmt::format("crash point {}", ++number));
    crashes.front().first.run([&](Daemon& daemon) { return check_volume(daemon, crashes.front().second); });
  }
}

}  // namespace
}  // namespace airlock::test
