#include "cli/git/git.h"

#include "base/os/process.h"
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

TEST(Git, RunsNoProgramThatARepositoryNames) {
  const auto folder = scratch_folder();
  const Path mark = folder.path() / "ran";
  run_tool({"git", "init", "-q", folder.path()});
  run_tool({"git", "-C", folder.path(), "config", "core.fsmonitor", "touch " + mark.native() + " #"});
  write_file(folder.path() / "file", "text");
  const cli::Git git(folder.path());
  git.run({"add", "file"});
  git.run({"status"});
  EXPECT_FALSE(fs::exists(mark));
  run_tool({"git", "-C", folder.path(), "status"});
  EXPECT_TRUE(fs::exists(mark));
}

}  // namespace
}  // namespace airlock::test
