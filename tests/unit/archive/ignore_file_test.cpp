#include "archive/ignore_file.h"

#include "support.h"

namespace airlock::test {
namespace {

bool is_sent(std::string_view patterns, std::string_view path) {
  return IgnoreFile(patterns).judge(path) == Packing::keep;
}

TEST(IgnoreFile, APatternStartsAtTheTopAndCoversWhatIsBelow) {
  for (const char* pattern :
       {"a", "/a/", "./a", " a \r", "?", "**/b", "**/a", "a/**", "*/b", "a/**/c.log", "**.log", "**"})
    EXPECT_FALSE(is_sent(pattern, "./a/b/c.log")) << pattern;
  for (const char* pattern : {"b", "*.log", "#a", "", ".", "a/c.log", "a/b/c"})
    EXPECT_TRUE(is_sent(pattern, "./a/b/c.log")) << pattern;
  EXPECT_TRUE(is_sent("*", "."));
  EXPECT_TRUE(is_sent("a/**", "a"));
}

TEST(IgnoreFile, TwoStarsCrossSlashesInsideANameToo) {
  for (const char* path : {"keys/a.pem", "keys-old/b/a.pem", "keysa.pem"})
    EXPECT_FALSE(is_sent("keys**/*.pem", path)) << path;
  EXPECT_TRUE(is_sent("keys**/*.pem", "keys/a.txt"));
  EXPECT_TRUE(is_sent("keys**/*.pem", "other/a.pem"));
  EXPECT_FALSE(is_sent("a**z", "ab/c/z"));
  EXPECT_THROW(IgnoreFile("a**b**c**d**e**f"), Error);
}

TEST(IgnoreFile, OnlyACaretNegatesAClass) {
  EXPECT_TRUE(is_sent("[^a].key", "a.key"));
  EXPECT_FALSE(is_sent("[^a].key", "b.key"));
  EXPECT_THROW(IgnoreFile("[!a].key"), Error);
  EXPECT_FALSE(is_sent("\\[!a].key", "[!a].key"));
  for (const char* pattern : {"a!", "a\\!"}) EXPECT_FALSE(is_sent(pattern, "a!")) << pattern;
}

TEST(IgnoreFile, TheLastMatchDecides) {
  EXPECT_TRUE(is_sent("*.md\n!README*.md\nREADME-secret.md", "README.md"));
  EXPECT_FALSE(is_sent("*.md\n!README*.md\nREADME-secret.md", "README-secret.md"));
  const IgnoreFile file("*\n!src/keep");
  EXPECT_EQ(file.judge("src"), Packing::search);
  EXPECT_EQ(file.judge("other"), Packing::skip);
  EXPECT_EQ(file.judge("src/keep/deep"), Packing::keep);
}

}  // namespace
}  // namespace airlock::test
