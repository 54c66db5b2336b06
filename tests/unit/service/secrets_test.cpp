#include "service/secrets/secrets.h"

#include "support.h"

namespace airlock::test {
namespace {

struct SecretsTest : testing::Test {
  SecretRecord set(const char* rule) {
    return secrets.save(secrets.draft("default", "KEY", {.rules = rules({rule})}), policy::ApiToken{"value"});
  }

  OwnedFolder folder = scratch_folder();
  store::Catalog catalog{folder.path() / "catalog.db"};
  store::Vault vault{folder.path()};
  service::Secrets secrets{catalog, vault};
};

TEST_F(SecretsTest, ABindingFollowsItsSecretButNeverWidensIt) {
  set("*.a.test");
  const auto bindings =
      secrets.bind({"default"}, {{.name = "KEY", .rules = {policy::Rule::parse("x.a.test")}}});
  EXPECT_EQ(secrets.credentials("default", bindings).at(0).value, "value");
  set("y.a.test");
  EXPECT_TRUE(secrets.credentials("default", bindings).empty());
  EXPECT_TRUE(secrets.credentials("another", {{.secret = "KEY"}}).empty());
}

TEST_F(SecretsTest, WithoutRulesWhatIsAbsentStays) {
  EXPECT_THAT(error_of([&] { secrets.draft("default", "KEY", {}); }), HasSubstr("at least one rule"));
  const auto old =
      secrets.save(secrets.draft("default", "KEY",
                                 {.rules = rules({"a.test"}), .query = {{"key"}}, .inject = "X-Key: {}"}),
                   policy::ApiToken{"value"});
  const auto same = secrets.draft("default", "KEY", {});
  EXPECT_EQ(std::tie(same.rules, same.slots), std::tie(old.rules, old.slots));
  EXPECT_EQ(secrets.draft("default", "KEY", {.headers = {{"X-Other"}}}).slots.inject, old.slots.inject);
  EXPECT_EQ(secrets.draft("default", "KEY", {.rules = old.rules}).slots, policy::Slots());
  EXPECT_THAT(error_of([&] { secrets.draft("default", "KEY", {.must_be_new = true}); }),
              HasSubstr("already a secret"));
}

TEST_F(SecretsTest, RulesCannotBeChangedWithoutTheValue) {
  auto record = set("a.test");
  record.rules = {policy::Rule::parse("evil.test")};
  catalog.save(record);
  EXPECT_THAT(error_of([&] { secrets.bind({"default"}, {{.name = "KEY"}}); }), HasSubstr("does not decrypt"));
}

TEST_F(SecretsTest, AValueOpensOnlyWithItsKeyFile) {
  const Sealed sealed = vault.seal("value", "purpose");
  EXPECT_EQ(store::Vault(folder.path()).open(sealed, "purpose"), "value");
  EXPECT_THAT(error_of([&] { store::Vault(scratch_folder().path()).open(sealed, "purpose"); }),
              HasSubstr(".key is missing"));
  EXPECT_THAT(error_of([&] { vault.open({sealed.key_id, "AAAA"}, "purpose"); }),
              HasSubstr("does not decrypt"));
}

}  // namespace
}  // namespace airlock::test
