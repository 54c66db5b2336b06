#include "cli/agents/user_files.h"

#include "base/os/files.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(UserFiles, NoCredentialGoesInByNameByLinkOrByContent) {
  const auto home = OwnedFolder::temporary(fs::temp_directory_path());
  const Path skills = home.path() / ".tool/skills";
  fs::create_directories(skills);
  fs::create_directories(home.path() / ".ssh");
  write_file(
      skills / "auth-flow.md",
      "KEPT: a task-manager-for-the-whole-team uses sk-ant-... as its key, at https://example.com:8443/@me");
  for (const char* name :
       {"../auth.json", ".credentials.json", ".env.local", "server.pem", "../../.ssh/work"})
    write_file(skills / name, "LEAK");
  write_file(skills / "notes.md", "LEAK ghp_A1b2C3d4E5f6G7h8I9j0K1l2M3n4");
  fs::create_symlink(home.path() / ".ssh/work", skills / "harmless.md");
  fs::create_directory_symlink(".", skills / "loop");
  write_file(skills / "router.md", "LEAK sk-or-v1-0123456789abcdef0123456789abcdef");
  write_file(skills / "database.md", "postgres://me:LEAK@db.example.com/app");
  write_file(skills / "plain.md", "LEAK my own key");
  for (const char* folder : {".tool/skills/one", "dotfiles/skills/one"})
    fs::create_directories(home.path() / folder);
  write_file(home.path() / "diary", "LEAK");
  fs::create_symlink(home.path() / "diary", skills / "one/diary");
  write_file(home.path() / "dotfiles/skills/one/SKILL.md", "LINKED");
  fs::create_symlink(home.path() / "dotfiles/skills/one/SKILL.md", skills / "one/SKILL.md");

  std::string archive;
  const auto left_out =
      cli::agents::pack_user_files(home.path(), {".tool/skills", ".tool/auth.json", "missing"},
                                   {"my own key"}, [&](std::string_view bytes) { archive += bytes; });
  EXPECT_TRUE(contains(archive, "KEPT"));
  EXPECT_TRUE(contains(archive, "LINKED"));
  EXPECT_FALSE(contains(archive, "LEAK"));
  EXPECT_EQ(left_out.size(), 10U);
}

}  // namespace
}  // namespace airlock::test
