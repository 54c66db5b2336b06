#include "cli/session/redraw.h"

#include "support.h"

namespace airlock::test {
namespace {

constexpr const char* kClearScreen = "\x1b[H\x1b[2J";

TEST(Redraw, RepeatsWhatDrawsAndNothingThatAsks) {
  const std::string drawing = "\x1b[1;31mré\x1b[0m\r\n\x1b[?25l\x1b(B\x1b[>1u\x1b[2 q";
  for (const char* question : {"\x1b[c", "\x1b[>c", "\x1b[6n", "\x1b[?u", "\x1b[>0q", "\x1b[?2026$p",
                               "\x1b[18t", "\a", "\x1b]11;?\a", "\x1b]52;c;eA==\x1b\\", "\x1bP+q54\x1b\\"})
    EXPECT_EQ(cli::redraw_from(join({drawing, drawing}, question)),
              join({kClearScreen, drawing, drawing}, ""))
        << printable(question);
}

TEST(Redraw, KeepsTheModesOfOutputThatIsNotRepeated) {
  std::string filler;
  while (filler.size() < 100'000) filler += "€";
  const std::string redrawn = cli::redraw_from("\x1b[?1049;25hearly\x1b[?25l" + filler + "late\x1b[3");
  EXPECT_THAT(redrawn, testing::StartsWith(std::string("\x1b[?1049h\x1b[?25l") + kClearScreen + "€"));
  EXPECT_THAT(redrawn, testing::EndsWith("late\x1b[3"));
}

}  // namespace
}  // namespace airlock::test
