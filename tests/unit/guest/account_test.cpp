#include "guest/account.h"

#include "support.h"

namespace airlock::test {
namespace {

guest::Account account(std::string_view user) {
  return guest::Account::find(user,
                              "root:x:0:0::/root:/bin/bash\nbroken\nuser:x:1000:100::/home/user:/bin/sh\r\n",
                              "sudo:x:27:other,user\nstaff:x:50:\n");
}

TEST(Account, IsFoundByNameOrNumber) {
  EXPECT_EQ(account("").home, "/root");
  EXPECT_EQ(account("1000").shell, "/bin/sh");
  EXPECT_THAT(account("user").groups, ElementsAre(27));
  EXPECT_EQ(account("user:staff").gid, 50U);
  EXPECT_EQ(account("4242").uid, 4242U);
  EXPECT_EQ(account("4242").gid, 0U);
}

TEST(Account, AnUnknownOneNeverBecomesRoot) {
  for (const char* user : {"ghost", "user:ghost", "4294967295", "-1", ":50"}) {
    EXPECT_THAT(error_of([&] { account(user); }), HasSubstr("the sandbox has no")) << user;
  }
}

}  // namespace
}  // namespace airlock::test
