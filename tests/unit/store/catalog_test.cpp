#include "store/catalog/catalog.h"

#include <thread>

#include "base/clock.h"
#include "base/os/process.h"
#include "store/catalog/artifact_table.h"
#include "store/catalog/migrations.h"
#include "store/catalog/postgres.h"
#include "store/catalog/sqlite.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(Migrations, ApplyInOrderAndAllOrNone) {
  const auto folder = scratch_folder();
  store::SqliteDatabase database(folder.path() / "db");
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
    store::SqliteDatabase database(folder.path() / "db");
    store::migrate(database, store::sqlite_migrations().first(1));
    database.run_script(R"(INSERT INTO sandboxes (project, id, state, record)
                           VALUES ('default', 'a', 'running', '{"policy": {"allow": ["a.test"]}}'))");
  }
  store::Catalog catalog(folder.path() / "db");
  EXPECT_EQ(catalog.all_sandboxes().at(0).policy.allow, rules({"a.test"}));
  EXPECT_FALSE(catalog.find_policy("default", "absent"));
}

SandboxRecord sandbox_with_cpus(std::string id, uint32_t cpus) {
  return {.project = "p", .id = id, .name = id, .cpus = cpus, .memory_mib = 100, .disk_mib = 1000};
}

TEST(Catalog, CountsWhatTheFirstReleaseStoredAgainstItsQuota) {
  const auto folder = scratch_folder();
  store::SqliteDatabase database(folder.path() / "db");
  store::migrate(database, store::sqlite_migrations().first(4));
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
  store::Catalog(folder.path() / "db").rebuild_derived_rows();
  const Footprint found = store::stored_usage(database, "default");
  EXPECT_EQ(std::tie(found.sandboxes, found.cpus, found.memory_mib, found.disk_mib),
            std::tie(expected.sandboxes, expected.cpus, expected.memory_mib, expected.disk_mib));
}

// Each of these tests runs on both databases. For PostgreSQL, AIRLOCK_TEST_DATABASE names one that may be
// emptied.
class AnyCatalog : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "sqlite") return;
    url_ = environment_variable("AIRLOCK_TEST_DATABASE");
    if (!url_) GTEST_SKIP() << "tests/e2e/cluster/test_operating.py runs this, with a server";
    store::PostgresDatabase(*url_, 1).run_script("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
  }

  store::Catalog open() const {
    if (!url_) return store::Catalog(folder_.path() / "db");
    return {std::make_shared<store::PostgresDatabase>(*url_, 4), vault_};
  }

  const store::Vault& vault() const { return vault_; }

  // A cluster's catalog takes only a snapshot whose files are in the bucket.
  static void store_artifact(store::Catalog& catalog, const std::string& id) {
    if (catalog.is_shared()) store::ArtifactTable(catalog.database()).add({id});
  }

 private:
  OwnedFolder folder_ = scratch_folder();
  std::optional<std::string> url_;
  store::Vault vault_ = store::Vault::with_new_key();
};
INSTANTIATE_TEST_SUITE_P(On, AnyCatalog, testing::Values("sqlite", "postgresql"),
                         [](const auto& each) { return each.param; });

TEST_P(AnyCatalog, KeepsSandboxesByProjectWithUniqueNames) {
  open().create_sandbox(
      SandboxRecord{.project = "default", .id = "a", .name = "one", .labels = {{"k.x", "v"}}});
  store::Catalog catalog = open();
  catalog.create_sandbox(SandboxRecord{.project = "default", .id = "b"});
  catalog.create_sandbox(SandboxRecord{.project = "default", .id = "c"});
  EXPECT_THAT(error_of([&] {
                catalog.create_sandbox(SandboxRecord{.project = "default", .id = "d", .name = "one"});
              }),
              HasSubstr("already a sandbox named 'one'"));
  EXPECT_EQ(catalog.find_sandbox_id("default", "one"), "a");
  EXPECT_FALSE(catalog.find_sandbox_id("another", "a"));

  const auto first = catalog.list_sandboxes("default", 0, 2, false);
  catalog.remove_sandbox({"default", "b"});
  const auto second = catalog.list_sandboxes("default", first.at(1).cursor, 2, false);
  ASSERT_EQ(second.size(), 1U);
  EXPECT_EQ(second[0].id, "c");
  const auto newest = catalog.list_sandboxes("default", 0, 1, true);
  EXPECT_EQ(newest.at(0).id, "c");
  EXPECT_EQ(catalog.list_sandboxes("default", newest.at(0).cursor, 2, true).at(0).id, "a");
}

TEST_P(AnyCatalog, KeepsOnlyTheLatestSessionsOfAnActorAndBuildsOfAProject) {
  store::Catalog catalog = open();
  const int64_t later = now_ms() + 3'600'000;
  catalog.save(SessionRecord{.id = "expired", .actor = "other", .expires_at = 1});
  catalog.save(SessionRecord{.id = "kept", .actor = "other", .expires_at = later});
  for (int i = 0; i <= store::Catalog::kKeptSessions; ++i) {
    catalog.save(SessionRecord{.id = std::to_string(i), .actor = "busy", .expires_at = later});
    catalog.save(BuildRecord{.project = "default", .id = std::to_string(i)}, Sealed());
  }
  const auto sessions = catalog.all_sessions();
  ASSERT_EQ(std::ssize(sessions), store::Catalog::kKeptSessions + 1);
  EXPECT_EQ(sessions[0].id, "kept");
  EXPECT_EQ(sessions[1].id, "1");
  EXPECT_TRUE(catalog.remove_session("kept"));
  EXPECT_FALSE(catalog.remove_session("kept"));

  EXPECT_EQ(std::ssize(catalog.list_builds("default", {}).items), store::Catalog::kKeptBuilds);
  EXPECT_FALSE(catalog.find_build("default", "0"));
  EXPECT_TRUE(catalog.find_build("default", "64"));
  EXPECT_FALSE(catalog.find_build("another", "64"));
}

TEST_P(AnyCatalog, RefusesAChangeThatIsBasedOnAnOlderRevision) {
  store::Catalog ours = open();
  store::Catalog theirs = open();
  ours.create_sandbox({.project = "default", .id = "a"});
  SandboxRecord stale = ours.all_sandboxes().at(0);
  SandboxRecord fresh = theirs.all_sandboxes().at(0);
  theirs.update(fresh);
  theirs.update(fresh);
  EXPECT_THAT(error_of([&] { ours.update(stale, EventRecord{.project = "default"}); }),
              HasSubstr("another writer"));
  EXPECT_TRUE(ours.all_events().empty());
  ours.remove_sandbox({"default", "a"});
  EXPECT_THAT(error_of([&] { theirs.update(fresh); }), HasSubstr("another writer"));
  EXPECT_TRUE(ours.all_sandboxes().empty());
}

TEST_P(AnyCatalog, TakesANameAndAnIdempotencyKeyTogetherOrNotAtAll) {
  store::Catalog catalog = open();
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

TEST_P(AnyCatalog, TwoWritersCannotTogetherPassAQuota) {
  store::Catalog one = open();
  store::Catalog other = open();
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
  other.remove_sandbox({"p", "b"});
  one.save(large);
}

TEST_P(AnyCatalog, KeepsTheFieldsOfALaterRelease) {
  store::Catalog catalog = open();
  store::Database& database = catalog.database();
  const std::string later = R"({
      "id": "a", "host": "h1", "labels": {"old": ""}, "lifetime": {"ttl_ms": 1, "grace_ms": 2},
      "previews": [{"port": 1, "domain": "gone"}, {"port": 2, "domain": "kept"}]})";
  database.query("INSERT INTO sandboxes (project, id, state, record) VALUES ('default', 'a', 'running', ?)",
                 {catalog.is_shared() ? encode(vault().seal(later, "sandbox a")) : later});
  SandboxRecord record = catalog.all_sandboxes().at(0);
  record.labels.clear();
  record.lifetime.ttl_ms = 3;
  record.previews.erase(record.previews.begin());
  catalog.update(record);
  const std::string row = database.query("SELECT record FROM sandboxes").at(0).at(0);
  const json::value stored =
      parse_json(catalog.is_shared() ? vault().open(decode<Sealed>(row), "sandbox a") : row);
  json::array picked;
  for (const char* place : {"/host", "/labels", "/lifetime/ttl_ms", "/lifetime/grace_ms", "/previews"})
    picked.push_back(stored.at_pointer(place));
  EXPECT_EQ(to_text(picked), R"(["h1",{},3,2,[{"port":2,"domain":"kept"}]])");
}

TEST_P(AnyCatalog, ATemplateAndASnapshotCannotShareAName) {
  store::Catalog catalog = open();
  catalog.save(TemplateRecord{.project = "default", .name = "one"});
  store_artifact(catalog, "a");
  catalog.save(SnapshotRecord{.project = "default", .id = "a", .name = "two"});
  EXPECT_THAT(error_of([&] { catalog.save(SnapshotRecord{.project = "default", .id = "b", .name = "one"}); }),
              HasSubstr("already a template"));
  EXPECT_THAT(error_of([&] { catalog.save(TemplateRecord{.project = "default", .name = "two"}); }),
              HasSubstr("already a snapshot"));
}

TEST_P(AnyCatalog, WritersThatRaceNeverPassAQuotaAndTheirEventsAreAllKept) {
  open().create_project({.name = "p", .quota = {.sandboxes = 10}});
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([this, writer] {
      store::Catalog catalog = open();
      for (int index = 0; index < 8; ++index) {
        error_of([&] { catalog.create_sandbox(sandbox_with_cpus(fmt::format("{}-{}", writer, index), 1)); });
        catalog.add_event({.project = "p"});
      }
    });
  }
  writers.clear();
  store::Catalog catalog = open();
  EXPECT_EQ(catalog.all_sandboxes().size(), 10U);
  EXPECT_EQ(catalog.usage_of("p").cpus, 10U);
  EXPECT_EQ(catalog.all_events().size(), 32U);
}

TEST_P(AnyCatalog, KeepsAnyBytesAndTakesNoNameForAnother) {
  store::Catalog catalog = open();
  const StringMap env{{"A", std::string("\xff\xc3\xa9'?$1\0\\", 9)}};
  catalog.create_sandbox({.project = "default", .id = "a", .name = "one", .env = env});
  EXPECT_EQ(catalog.find_sandbox("a").value().env, env);
  for (const std::string& name :
       {std::string("one\0two", 7), std::string("\xff"), std::string("' OR '' = '")})
    EXPECT_FALSE(catalog.find_sandbox_id("default", name));
}

TEST_P(AnyCatalog, ListsSnapshotsByLabelAndMakesARemovedSandboxsCheckpointsDue) {
  store::Catalog catalog = open();
  catalog.create_sandbox({.project = "default", .id = "box"});
  for (const char* id : {"a", "b", "c"}) store_artifact(catalog, id);
  catalog.save(SnapshotRecord{
      .project = "default", .id = "a", .labels = {{"k", "é"}}, .expires_at = 50, .sandbox = "box"});
  catalog.save(SnapshotRecord{
      .project = "default", .id = "b", .labels = {{"k", "e"}}, .sandbox = "box", .is_checkpoint = true});
  EXPECT_EQ(catalog.list_snapshots("default", {.labels = {{"k", std::nullopt}}}, {}).items.size(), 2U);
  const auto found = catalog.list_snapshots("default", {.labels = {{"k", "é"}}}, {}).items;
  EXPECT_EQ(std::pair(found.size(), found.at(0).id), std::pair(size_t{1}, std::string("a")));
  EXPECT_TRUE(catalog.snapshots_due_by(49).empty());
  catalog.remove_sandbox({"default", "box"});
  EXPECT_EQ(catalog.snapshots_due_by(49).at(0).id, "b");
  EXPECT_EQ(catalog.snapshots_due_by(50).size(), 2U);
  EXPECT_THAT(error_of([&] {
                catalog.save(
                    SnapshotRecord{.project = "default", .id = "c", .sandbox = "box", .is_checkpoint = true});
              }),
              HasSubstr("has been removed"));
}

TEST_P(AnyCatalog, ASandboxHasOneOwnerAndAFormerOneCanChangeNothing) {
  store::Catalog catalog = open();
  catalog.create_sandbox({.project = "default", .id = "box", .state = SandboxState::suspended});
  SandboxRecord first = catalog.claim_sandbox("box", "a").value();
  EXPECT_EQ(catalog.claim_sandbox("box", "b").value().host, "a");
  catalog.release_sandbox(first);
  EXPECT_EQ(catalog.claim_sandbox("box", "b").value().host, "b");
  catalog.release_sandbox(first);
  EXPECT_THAT(error_of([&] { catalog.update(first); }), HasSubstr("another writer"));
  EXPECT_THAT(error_of([&] { catalog.remove_sandbox(first); }), HasSubstr("another writer"));
  EXPECT_THAT(catalog.sandbox_ids_of("b"), ElementsAre("box"));
}

TEST_P(AnyCatalog, ARenewalCannotBringARemovedSecretBack) {
  store::Catalog catalog = open();
  const SecretRecord secret{.project = "default", .name = "KEY", .source = SecretSource{"first"}};
  catalog.save(secret);
  const auto renew = [&] {
    return catalog.edit_secret("default", "KEY", store::Catalog::Audience::gateways,
                               [](SecretRecord&) { return true; });
  };
  EXPECT_TRUE(renew());
  catalog.remove_secret("default", "KEY");
  EXPECT_FALSE(renew());
  EXPECT_TRUE(catalog.all_secrets().empty());
}

TEST_P(AnyCatalog, AMeterIsChargedOnceHoweverOftenItIsStored) {
  store::Catalog catalog = open();
  const SandboxRecord parent{.project = "default", .id = "parent", .budgets = {{"family", 100}}};
  const SandboxRecord child{.project = "default", .id = "child", .budgets = {{"family", 100}, {"own", 1000}}};
  catalog.create_sandbox(parent);
  catalog.store_meter(parent, "first", {{"m", {10, 5}}});
  catalog.store_meter(parent, "first", {{"m", {10, 5}}});
  catalog.store_meter(parent, "second", {{"m", {1, 1}}});
  EXPECT_EQ(catalog.token_usage("parent", {}).by_model.at("m"), (policy::TokenCount{11, 6}));

  // A call is cut off by its sandbox's removal, and a fork comes in only after that.
  catalog.remove_sandbox(parent);
  catalog.store_meter(parent, "second", {{"m", {3, 1}}});
  catalog.create_sandbox(child);
  EXPECT_EQ(catalog.token_usage("child", child.budgets).budget.value().spent, 19U);
  catalog.set_budget_limit("family", 5000);
  EXPECT_EQ(catalog.token_usage("child", child.budgets).budget.value().limit, 1000U);

  const auto elsewhere = scratch_folder();
  store::Catalog single_host(elsewhere.path() / "catalog.db");
  single_host.create_sandbox(child);
  single_host.store_meter(child, "third", {{"m", {900, 0}}});
  catalog.copy_tokens_from(single_host);
  EXPECT_EQ(encode(catalog.token_usage("child", child.budgets)),
            encode(single_host.token_usage("child", child.budgets)));
}

}  // namespace
}  // namespace airlock::test
