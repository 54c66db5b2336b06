// Encoders of base64 and hex break their output into lines, which can split the encoding of a secret.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::gateway {

// A line of one digit, an escaped break and the deepest indent.
constexpr size_t kMostBytesPerWrappedDigit = 21;

// A piece of a stream without the line breaks that stand between digits of base64 or hex, or that follow such
// digits at the piece's end. A break may be escaped as in a JSON string, and the next line may be indented.
class JoinedLines {
 public:
  // Of the part that begins at `from`. Empty if that has no such break.
  static std::optional<JoinedLines> of(std::string_view piece, size_t from = 0);

  // Whether the piece ends with a whole line break after so few digits that it is most likely ordinary text.
  bool ends_with_short_line() const { return ends_with_short_line_; }
  std::string_view text() const { return text_; }
  size_t offset_in_piece(size_t offset_in_text) const;
  // Writes `bytes` to the places in `piece` that the text from `offset_in_text` on came from.
  void overwrite(std::string& piece, size_t offset_in_text, std::string_view bytes) const;

 private:
  struct LineStart {
    size_t in_text;
    size_t in_piece;
  };

  std::vector<LineStart>::const_iterator next_line(size_t offset_in_text) const;

  std::string text_;
  std::vector<LineStart> lines_;
  bool ends_with_short_line_ = false;
};

}  // namespace airlock::gateway
