#include "store/catalog.h"

#include "store/migrations.h"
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
      .save(store::SandboxRecord{.project = "default", .id = "a", .name = "one", .labels = {{"k.x", "v"}}});
  store::Catalog catalog(folder.path() / "db");
  catalog.save(store::SandboxRecord{.project = "default", .id = "b"});
  catalog.save(store::SandboxRecord{.project = "default", .id = "c"});
  EXPECT_THAT(
      error_of([&] { catalog.save(store::SandboxRecord{.project = "default", .id = "d", .name = "one"}); }),
      HasSubstr("already a sandbox named 'one'"));
  EXPECT_EQ(catalog.find_sandbox_id("default", "one"), "a");
  EXPECT_FALSE(catalog.find_sandbox_id("another", "a"));

  const auto first = catalog.list_sandboxes("default", 0, 2);
  catalog.remove_sandbox("default", "b");
  const auto second = catalog.list_sandboxes("default", first.at(1).cursor, 2);
  ASSERT_EQ(second.size(), 1U);
  EXPECT_EQ(second[0].id, "c");
}

TEST(Catalog, ATemplateAndASnapshotCannotShareAName) {
  const auto folder = scratch_folder();
  store::Catalog catalog(folder.path() / "db");
  catalog.save(store::TemplateRecord{.project = "default", .name = "one"});
  catalog.save(store::SnapshotRecord{.project = "default", .id = "a", .name = "two"});
  EXPECT_THAT(
      error_of([&] { catalog.save(store::SnapshotRecord{.project = "default", .id = "b", .name = "one"}); }),
      HasSubstr("already a template"));
  EXPECT_THAT(error_of([&] { catalog.save(store::TemplateRecord{.project = "default", .name = "two"}); }),
              HasSubstr("already a snapshot"));
}

}  // namespace
}  // namespace airlock::test
