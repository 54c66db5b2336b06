#include "harness.h"

namespace airlock::test {
namespace {

using testing::HasSubstr;

std::string refusal_of(Daemon& daemon, const service::NewSession& session) {
  return error_of(
      [&] { daemon.service.sessions().authenticate({session.token, {session.cookie}, "host"}, {}); });
}

SERVICE_TEST(Sessions, LinksAndSessionsExpire) {
  service::Sessions& sessions = daemon.service.sessions();
  const auto late = co_await sessions.create_link(kOperator);
  const auto link = co_await sessions.create_link(kOperator);
  co_await sleep_for(9min);
  const auto session = co_await sessions.sign_in_by_link(link.token, "host");
  co_await sleep_for(2min);
  EXPECT_THAT(co_await failure_of(sessions.sign_in_by_link(late.token, "host")), HasSubstr("has expired"));

  std::vector<std::string> revoked;
  sessions.set_revocation_handler([&](const std::string& credential) { revoked.push_back(credential); });
  co_await sleep_for(11h);
  const Actor actor = sessions.authenticate({session.token, {session.cookie}, "host"}, {});
  EXPECT_TRUE(actor.is_operator() && !actor.is_on_host());
  co_await sleep_for(1h);
  EXPECT_THAT(refusal_of(daemon, session), HasSubstr("has ended"));
  EXPECT_EQ(revoked, std::vector{actor.credential()});
}

SERVICE_TEST(Sessions, EndWhenTheirKeyExpires) {
  const auto key = co_await daemon.service.keys().create(kOperator, {.ttl_ms = 60'000});
  const auto session =
      co_await daemon.service.sessions().sign_in_by_key(daemon.service.keys().find_holder(key.key), "host");
  EXPECT_EQ(daemon.service.sessions().all().size(), 1U);
  co_await sleep_for(61s);
  EXPECT_THAT(refusal_of(daemon, session), HasSubstr("has ended"));
}

SERVICE_TEST(Sessions, OnlyOneOfTwoWhoOpenALinkAtOnceGetsIn) {
  service::Sessions& sessions = daemon.service.sessions();
  const auto link = co_await sessions.create_link(kOperator);
  std::string first;
  std::string second;
  co_await both(store_result(failure_of(sessions.sign_in_by_link(link.token, "host")), first),
                store_result(failure_of(sessions.sign_in_by_link(link.token, "host")), second));
  EXPECT_THAT(first + second, HasSubstr("used already"));
  EXPECT_EQ(sessions.all().size(), 1U);
}

SERVICE_TEST(Sessions, CannotBeBegunInAFlood) {
  service::Sessions& sessions = daemon.service.sessions();
  for (int i = 0; i < 60; ++i) co_await sessions.create_link(kOperator);
  EXPECT_THAT(co_await failure_of(sessions.create_link(kOperator)), HasSubstr("within a minute"));
  co_await sleep_for(61s);
  EXPECT_EQ(co_await failure_of(sessions.create_link(kOperator)), "(no error)");
}

TEST(Sessions, OfAPersonFollowTheSettingsOfTheNextDaemon) {
  StateFolder folder;
  service::OpenIdOptions& openid = folder.options.openid = {
      .issuer = "https://id.test", .group_roles = {GroupRole::parse("dev=default:use")}};
  service::NewSession session;
  folder.run([&](Daemon& daemon) {
    return store_result(daemon.service.sessions().sign_in_person({"dev@example.com", {"dev"}}, "host"),
                        session);
  });
  const std::string credential = kSessionCredentialPrefix + session.record.id;
  const auto has_access_to = [&](const std::string& project) {
    bool result = false;
    folder.run([&](Daemon& daemon) {
      result = daemon.service.sessions().is_valid(credential, project);
      return yield();
    });
    return result;
  };
  EXPECT_TRUE(has_access_to("default"));
  EXPECT_FALSE(has_access_to("another"));
  openid.issuer = "https://other.test";
  EXPECT_FALSE(has_access_to("default"));
  openid = {.issuer = "https://id.test", .group_roles = {GroupRole::parse("ops=operator")}};
  EXPECT_FALSE(has_access_to("default"));
}

TEST(GroupRoles, GiveTheHighestRoleInEachProject) {
  std::vector<GroupRole> settings;
  for (const char* text :
       {"dev=web:use", "cn=leads,dc=test = web:read+approve", "dev=api:read", "ops=operator"})
    settings.push_back(GroupRole::parse(text));
  EXPECT_EQ(encode(roles_of_groups(settings, {"cn=leads,dc=test", "dev"})),
            encode(std::vector<ProjectRole>{{"web", Role::use, true}, {"api", Role::read, false}}));
  EXPECT_EQ(roles_of_groups(settings, {"dev", "ops"}).at(0).role, Role::operator_);
  EXPECT_TRUE(roles_of_groups(settings, {"Dev", ""}).empty());
  for (const char* text : {"", "dev", "=operator", "dev=web", "dev=web:operator", "dev=web:use+all"})
    EXPECT_THAT(error_of([&] { GroupRole::parse(text); }), HasSubstr("GROUP=PROJECT:ROLE")) << text;
}

TEST(IdToken, MustBeCurrentAndForThisIssuerClientAndAttempt) {
  const auto check_with = [](const json::object& changes) {
    json::object claims{{"iss", "https://id.test"},
                        {"aud", "console"},
                        {"exp", (now_ms() / 1000) + 60},
                        {"nonce", "n"},
                        {"sub", "7"}};
    for (const auto& change : changes) claims.insert_or_assign(change.key(), change.value());
    return service::checked_claims("e30." + with_url_alphabet(to_base64(to_text(claims))) + ".sig",
                                   "https://id.test", "console", "n");
  };
  EXPECT_EQ(check_with({{"aud", json::array{"other", "console"}}, {"azp", "console"}}).at("sub"), "7");
  const std::vector<std::pair<json::object, std::string>> cases{
      {{{"iss", "https://id.test/"}}, "another issuer"},
      {{{"aud", "other"}}, "another client"},
      {{{"aud", json::array{"other", "console"}}}, "another client"},
      {{{"azp", "other"}}, "another client"},
      {{{"exp", (now_ms() / 1000) - 61}}, "has expired"},
      {{{"exp", "9999999999"}}, "has expired"},
      {{{"nonce", nullptr}}, "another attempt"},
      {{{"sub", ""}}, "names nobody"}};
  for (const auto& each : cases)
    EXPECT_THAT(error_of([&] { check_with(each.first); }), HasSubstr(each.second));
  EXPECT_THAT(error_of([] { service::checked_claims("a.b", "", "", ""); }), HasSubstr("no ID token"));
}

TEST(IdToken, NamesAPersonByAnAddressOnlyIfItIsVerified) {
  json::object claims{{"sub", "7"}, {"email", "boss@example.com"}, {"groups", "dev"}, {"login", "a\nb"}};
  EXPECT_EQ(service::person_in(claims, {}).name, "7");
  service::add_user_info(claims, {{"sub", "7"}, {"email_verified", true}, {"groups", "ops"}});
  EXPECT_EQ(service::person_in(claims, {}).name, "7");
  service::add_user_info(claims, {{"sub", "7"}, {"email", "dev@example.com"}, {"email_verified", "true"}});
  EXPECT_EQ(service::person_in(claims, {}).name, "dev@example.com");
  EXPECT_EQ(service::person_in(claims, {}).groups, std::vector<std::string>{"dev"});
  EXPECT_THAT(error_of([&] { service::person_in(claims, {.name_claim = "login"}); }), HasSubstr("'login'"));
  EXPECT_THAT(error_of([] { service::require_secure_url("http://id.test"); }), HasSubstr("HTTPS"));
}

}  // namespace
}  // namespace airlock::test
