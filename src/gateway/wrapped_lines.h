// Encoders of base64 and hex break their output into lines, which can split the encoding of a secret.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::gateway {

// A piece of a stream without the line breaks that follow 16 or more digits of base64 or hex. A break may be
// escaped as in a JSON string, and the next line may be indented.
class JoinedLines {
 public:
  // `digits_before` is count_last_digits() of the stream before `piece`. Empty if there is no such break.
  static std::optional<JoinedLines> of(std::string_view piece, size_t digits_before);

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
};

// How many digits the stream ends with once `piece` is added. It counts no further than a line needs.
size_t count_last_digits(std::string_view piece, size_t digits_before);

}  // namespace airlock::gateway
