#include "cli/git.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(PublicUrl, KeepsThePlaceAndNoCredential) {
  for (const char* remote :
       {"https://git.test/a/b.git", "https://me:p@ss@git.test/a/b.git",
        "HTTPS://token@git.test/a/b.git?key=1", "git@git.test:a/b.git", "ssh://git@git.test:2222/a/b.git"}) {
    EXPECT_EQ(cli::public_url(remote), "https://git.test/a/b.git") << remote;
  }
  EXPECT_EQ(cli::public_url("http://git.test:8080/a"), "http://git.test:8080/a");
  for (const char* remote :
       {"", "/srv/repo", "../a:b", "file:///srv/repo", "ext::sh -c id", "https://me:pa/ss@git.test/a"})
    EXPECT_FALSE(cli::public_url(remote)) << remote;
}

}  // namespace
}  // namespace airlock::test
