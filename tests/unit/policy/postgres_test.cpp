#include "policy/protocols/postgres.h"

#include "base/big_endian.h"
#include "support.h"

namespace airlock::test {
namespace {

using namespace std::string_literals;

std::string request_with_code(uint32_t code, const std::string& text = "") {
  return big_endian(code, 4) + text;
}

policy::PostgresAuthenticator after_challenge() {
  policy::PostgresAuthenticator login("app", "pencil", "mine");
  login.answer(request_with_code(10, "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"s));
  EXPECT_THAT(login.answer(request_with_code(11, "r=mineyours,s=c2FsdA==,i=2")),
              HasSubstr("c=biws,r=mineyours,p="));
  return login;
}

TEST(Postgres, AServerHasToProveThatItKnowsThePassword) {
  EXPECT_THAT(error_of([] { after_challenge().answer(request_with_code(0)); }), HasSubstr("out of order"));
  EXPECT_THAT(error_of([] { after_challenge().answer(request_with_code(3)); }), HasSubstr("out of order"));
  EXPECT_THAT(error_of([] { after_challenge().answer(request_with_code(12, "v=AAAA")); }),
              HasSubstr("has not proved"));
  for (const char* challenge :
       {"r=anothers,s=c2FsdA==,i=2", "r=mine1,s=c2FsdA==,i=2000000000", "r=mine1,i=2"}) {
    policy::PostgresAuthenticator login("app", "pencil", "mine");
    login.answer(request_with_code(10, "SCRAM-SHA-256\0\0"s));
    EXPECT_THROW(login.answer(request_with_code(11, challenge)), Error) << challenge;
  }
}

TEST(Postgres, AStartupNamesOnlyTheStoredUserAndDatabase) {
  const policy::PostgresPassword account{"app", "shop"};
  const auto startup = [](const std::string& parameters) {
    return policy::PostgresOpening::parse(big_endian(3 << 16, 4) + parameters + '\0');
  };
  EXPECT_FALSE(policy::is_login_for(startup("user\0app\0user\0root\0"s), account));
  EXPECT_FALSE(policy::is_login_for(startup("user\0app\0database\0other\0"s), account));
  const std::string sent = policy::startup_packet(startup("USER\0root\0application_name\0x\0"s), account);
  EXPECT_EQ(policy::PostgresOpening::parse(std::string_view(sent).substr(4)).parameters,
            (StringMap{{"user", "app"}, {"database", "shop"}, {"application_name", "x"}}));
  EXPECT_THAT(error_of([&] { policy::startup_packet(startup("replication\0database\0"s), account); }),
              HasSubstr("not allowed"));
}

}  // namespace
}  // namespace airlock::test
