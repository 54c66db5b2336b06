#include "store/catalog/catalog.h"

#include "base/clock.h"
#include "store/catalog/migrations.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(Migrations, ApplyInOrderAndAllOrNone) {
  const auto folder = scratch_folder();
  store::Database database(folder.path() / "db");
  const std::vector<const char*> steps{"CREATE TABLE t (a); INSERT INTO t VALUES ('kept')",
                                       "ALTER TABLE t ADD b", "nonsense"};
  store::migrate(database, std::span(steps).first(1));
  EXPECT_THAT(error_of([&] { store::migrate(database, steps); }), HasSubstr("syntax error"));
  EXPECT_THAT(database.query("SELECT * FROM t").at(0), ElementsAre("kept"));
  store::migrate(database, std::span(steps).first(2));
  EXPECT_THAT(database.query("SELECT * FROM t").at(0), ElementsAre("kept", ""));
  EXPECT_THAT(error_of([&] { store::migrate(database, std::span(steps).first(1)); }),
              HasSubstr("upgrade Airlock"));
}

TEST(Catalog, OpensOneOfTheFirstVersion) {
  const auto folder = scratch_folder();
  {
    store::Database database(folder.path() / "db");
    store::migrate(database, store::catalog_migrations().first(1));
    database.run_script(R"(INSERT INTO sandboxes (project, id, state, record)
                           VALUES ('default', 'a', 'running', '{"policy": {"allow": ["a.test"]}}'))");
  }
  store::Catalog catalog(folder.path() / "db");
  EXPECT_EQ(catalog.all_sandboxes().at(0).policy.allow, rules({"a.test"}));
  EXPECT_FALSE(catalog.find_policy("default", "absent"));
}

TEST(Catalog, KeepsSandboxesByProjectWithUniqueNames) {
  const auto folder = scratch_folder();
  store::Catalog(folder.path() / "db")
      .create_sandbox(
          SandboxRecord{.project = "default", .id = "a", .name = "one", .labels = {{"k.x", "v"}}});
  store::Catalog catalog(folder.path() / "db");
  catalog.create_sandbox(SandboxRecord{.project = "default", .id = "b"});
  catalog.create_sandbox(SandboxRecord{.project = "default", .id = "c"});
  EXPECT_THAT(error_of([&] {
                catalog.create_sandbox(SandboxRecord{.project = "default", .id = "d", .name = "one"});
              }),
              HasSubstr("already a sandbox named 'one'"));
  EXPECT_EQ(catalog.find_sandbox_id("default", "one"), "a");
  EXPECT_FALSE(catalog.find_sandbox_id("another", "a"));

  const auto first = catalog.list_sandboxes("default", 0, 2);
  catalog.remove_sandbox("default", "b");
  const auto second = catalog.list_sandboxes("default", first.at(1).cursor, 2);
  ASSERT_EQ(second.size(), 1U);
  EXPECT_EQ(second[0].id, "c");
}

TEST(Catalog, RefusesAChangeThatIsBasedOnAnOlderRevision) {
  const auto folder = scratch_folder();
  store::Catalog ours(folder.path() / "db");
  store::Catalog theirs(folder.path() / "db");
  ours.create_sandbox({.project = "default", .id = "a"});
  SandboxRecord stale = ours.all_sandboxes().at(0);
  SandboxRecord fresh = theirs.all_sandboxes().at(0);
  theirs.update(fresh);
  theirs.update(fresh);
  EXPECT_THAT(error_of([&] { ours.update(stale, EventRecord{.project = "default"}); }),
              HasSubstr("another writer"));
  EXPECT_TRUE(ours.all_events().empty());
  ours.remove_sandbox("default", "a");
  EXPECT_THAT(error_of([&] { theirs.update(fresh); }), HasSubstr("another writer"));
  EXPECT_TRUE(ours.all_sandboxes().empty());
}

TEST(Catalog, TakesANameAndAnIdempotencyKeyTogetherOrNotAtAll) {
  const auto folder = scratch_folder();
  store::Catalog catalog(folder.path() / "db");
  const auto create = [&](const std::string& id, const char* name, const char* key) {
    return error_of([&] {
      catalog.create_sandbox({"default", id, name}, RequestRecord{"default", key, "", id, 0, now_ms()});
    });
  };
  EXPECT_EQ(create("a", "one", "first"), "(no error)");
  EXPECT_THAT(create("b", "two", "first"), HasSubstr("idempotency key"));
  EXPECT_THAT(create("c", "one", "second"), HasSubstr("already a sandbox"));
  EXPECT_EQ(create("d", "two", "second"), "(no error)");
}

SandboxRecord sandbox_with_cpus(std::string id, uint32_t cpus) {
  return {.project = "p", .id = id, .name = id, .cpus = cpus, .memory_mib = 100, .disk_mib = 1000};
}

TEST(Catalog, TwoWritersCannotTogetherPassAQuota) {
  const auto folder = scratch_folder();
  store::Catalog one(folder.path() / "db");
  store::Catalog other(folder.path() / "db");
  one.create_project({.name = "p", .quota = {.cpus = 3, .disk_mib = 3000}});
  auto first = sandbox_with_cpus("a", 2);
  one.create_sandbox(first);
  const RequestRecord request{.project = "p", .key = "k", .result = "b", .created_at = now_ms()};
  EXPECT_THAT(error_of([&] { other.create_sandbox(sandbox_with_cpus("b", 2), request); }),
              HasSubstr("quota of CPUs"));
  EXPECT_FALSE(one.find_sandbox_id("p", "b"));
  EXPECT_FALSE(one.find_request("p", "k"));

  first.state = SandboxState::suspended;
  one.update(first);
  other.create_sandbox(sandbox_with_cpus("b", 2), request);
  first.state = SandboxState::running;
  EXPECT_THAT(error_of([&] { one.update(first, EventRecord{.project = "p"}, store::QuotaCheck::enforce); }),
              HasSubstr("quota of CPUs"));
  EXPECT_EQ(other.find_sandbox("a").value().state, SandboxState::suspended);
  EXPECT_TRUE(other.all_events().empty());

  const TemplateRecord large{.project = "p", .name = "large", .image_bytes = uint64_t{801} << 20};
  EXPECT_THAT(error_of([&] { one.save(large); }), HasSubstr("quota of disk"));
  other.remove_sandbox("p", "b");
  one.save(large);
}

TEST(Catalog, CountsWhatTheFirstReleaseStoredAgainstItsQuota) {
  const auto folder = scratch_folder();
  store::Database database(folder.path() / "db");
  store::migrate(database, store::catalog_migrations().first(4));
  Footprint expected;
  for (const auto state :
       {SandboxState::running, SandboxState::paused, SandboxState::suspended, SandboxState::dead}) {
    auto sandbox = sandbox_with_cpus(std::string(name_of(state)), 2);
    sandbox.project = "default";
    sandbox.state = state;
    sandbox.env = {{"NOT_TEXT", "\xff\x01"}};
    database.query("INSERT INTO sandboxes (project, id, state, record) VALUES ('default', ?1, ?1, ?2)",
                   {sandbox.id, encode(sandbox)});
    recount(expected, {}, footprint_of(sandbox));
  }
  const SnapshotRecord snapshot{
      .project = "default", .id = "s", .maker = {.memory_mib = 10, .disk_mib = 20}, .imported_bytes = 5};
  database.query("INSERT INTO snapshots (project, id, record) VALUES ('default', 's', ?)",
                 {encode(snapshot)});
  recount(expected, {}, footprint_of(snapshot));
  for (const std::string name : {"base", "own"}) {
    const TemplateRecord record{.project = "default", .name = name, .image_bytes = 3'000'000};
    database.query("INSERT INTO templates (project, name, record) VALUES ('default', ?, ?)",
                   {name, encode(record)});
    recount(expected, {}, footprint_of(record));
  }
  store::Catalog(folder.path() / "db").recount_footprints();
  const Footprint found = store::stored_usage(database, "default");
  EXPECT_EQ(std::tie(found.sandboxes, found.cpus, found.memory_mib, found.disk_mib),
            std::tie(expected.sandboxes, expected.cpus, expected.memory_mib, expected.disk_mib));
}

TEST(Catalog, KeepsTheFieldsOfALaterRelease) {
  const auto folder = scratch_folder();
  store::Catalog catalog(folder.path() / "db");
  store::Database database(folder.path() / "db");
  database.run_script(
      R"(INSERT INTO sandboxes (project, id, state, record) VALUES ('default', 'a', 'running', '{
      "id": "a", "host": "h1", "labels": {"old": ""}, "lifetime": {"ttl_ms": 1, "grace_ms": 2},
      "previews": [{"port": 1, "domain": "gone"}, {"port": 2, "domain": "kept"}]}'))");
  SandboxRecord record = catalog.all_sandboxes().at(0);
  record.labels.clear();
  record.lifetime.ttl_ms = 3;
  record.previews.erase(record.previews.begin());
  catalog.update(record);
  const json::value stored = parse_json(database.query("SELECT record FROM sandboxes").at(0).at(0));
  json::array picked;
  for (const char* place : {"/host", "/labels", "/lifetime/ttl_ms", "/lifetime/grace_ms", "/previews"})
    picked.push_back(stored.at_pointer(place));
  EXPECT_EQ(to_text(picked), R"(["h1",{},3,2,[{"port":2,"domain":"kept"}]])");
}

TEST(Catalog, ATemplateAndASnapshotCannotShareAName) {
  const auto folder = scratch_folder();
  store::Catalog catalog(folder.path() / "db");
  catalog.save(TemplateRecord{.project = "default", .name = "one"});
  catalog.save(SnapshotRecord{.project = "default", .id = "a", .name = "two"});
  EXPECT_THAT(error_of([&] { catalog.save(SnapshotRecord{.project = "default", .id = "b", .name = "one"}); }),
              HasSubstr("already a template"));
  EXPECT_THAT(error_of([&] { catalog.save(TemplateRecord{.project = "default", .name = "two"}); }),
              HasSubstr("already a snapshot"));
}

}  // namespace
}  // namespace airlock::test
