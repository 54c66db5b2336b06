#include "cli/session/variables.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(EnvFile, ReadsWhatPeopleWrite) {
  const std::string clean =
      "# comment\n\nA=1\nexport B = two words  # why\nC=\"line\\none $A\"\nD='as \\n is # "
      "here'\nE=a#b=c\nF=\nG=\"two\nlines\" # x\nUNSET_HERE\n";
  const StringMap expected{
      {"A", "1"},     {"B", "two words"}, {"C", "line\none $A"}, {"D", "as \\n is # here"},
      {"E", "a#b=c"}, {"F", ""},          {"G", "two\nlines"}};
  EXPECT_EQ(cli::parse_env_file(".env", clean), expected);
  std::string from_windows = "\xef\xbb\xbf" + std::string(trim(clean));
  replace_all(from_windows, "\n", "\r\n");
  EXPECT_EQ(cli::parse_env_file(".env", from_windows), expected);
}

TEST(EnvFile, NamesTheLineOfAMistakeButNeverShowsIt) {
  for (const char* mistake : {"a SECRET here", "B=\"SECRET", "B='a' SECRET", "=SECRET"}) {
    EXPECT_THAT([&] { cli::parse_env_file(".env", std::string("A=1\n") + mistake + "\nC=3\n"); },
                testing::ThrowsMessage<Error>(testing::AllOf(testing::StartsWith(".env:2: "),
                                                             testing::Not(testing::HasSubstr("SECRET")))));
  }
}

}  // namespace
}  // namespace airlock::test
