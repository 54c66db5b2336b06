#include "gateway/wrapped_lines.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace airlock::gateway {
namespace {

// MIME wraps at 76, PEM at 64, and GitHub and xxd at 60. A deeply nested property list goes down to 16. With
// shorter lines still, ordinary text would look wrapped, and its streams would be delayed.
constexpr size_t kShortestLine = 16;
constexpr size_t kDeepestIndent = 16;
constexpr auto kBreaks = std::to_array<std::string_view>({"\r\n", "\n", R"(\r\n)", R"(\n)"});

// JSON may put a backslash before a slash, and a mask may be padded with asterisks.
bool is_encoding_digit(char byte) {
  return is_letter(byte) || is_digit(byte) || byte == '+' || byte == '/' || byte == '-' || byte == '_' ||
         byte == '\\' || byte == '*';
}

// The length of the break and the indent that `rest` starts with. At the end of a piece, part of one counts.
size_t break_length(std::string_view rest) {
  for (const std::string_view line_break : kBreaks) {
    if (line_break.starts_with(rest)) return rest.size();
    if (!rest.starts_with(line_break)) continue;
    const std::string_view indent = rest.substr(line_break.size(), kDeepestIndent);
    return line_break.size() + std::min(indent.find_first_not_of(" \t"), indent.size());
  }
  return 0;
}

size_t end_of_digits(std::string_view piece, size_t at) {
  while (at < piece.size() && is_encoding_digit(piece[at]) &&
         (piece[at] != '\\' || break_length(piece.substr(at)) == 0))
    ++at;
  return at;
}

}  // namespace

size_t count_last_digits(std::string_view piece, size_t digits_before) {
  size_t count = 0;
  while (count < std::min(piece.size(), kShortestLine) && is_encoding_digit(piece[piece.size() - 1 - count]))
    ++count;
  return count == piece.size() ? std::min(count + digits_before, kShortestLine) : count;
}

std::optional<JoinedLines> JoinedLines::of(std::string_view piece, size_t digits_before) {
  JoinedLines joined;
  size_t line = 0;
  const auto take_line = [&](size_t end) {
    joined.lines_.push_back({joined.text_.size(), line});
    joined.text_.append(piece.substr(line, end - line));
  };
  // A line that is long enough covers at least one of the places that are probed.
  for (size_t probe = 0; probe < piece.size(); probe += kShortestLine) {
    probe = end_of_digits(piece, probe);
    if (count_last_digits(piece.substr(0, probe), digits_before) < kShortestLine) continue;
    if (const size_t length = break_length(piece.substr(probe)); length > 0) {
      take_line(probe);
      line = probe + length;
    }
  }
  if (line == 0) return std::nullopt;
  take_line(piece.size());
  return joined;
}

std::vector<JoinedLines::LineStart>::const_iterator JoinedLines::next_line(size_t offset_in_text) const {
  return std::ranges::upper_bound(lines_, offset_in_text, {}, &LineStart::in_text);
}

size_t JoinedLines::offset_in_piece(size_t offset_in_text) const {
  const LineStart& line = *std::prev(next_line(offset_in_text));
  return line.in_piece + (offset_in_text - line.in_text);
}

void JoinedLines::overwrite(std::string& piece, size_t offset_in_text, std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto next = next_line(offset_in_text);
    const std::string_view part =
        bytes.substr(0, (next != lines_.end() ? next->in_text : text_.size()) - offset_in_text);
    piece.replace(offset_in_piece(offset_in_text), part.size(), part);
    offset_in_text += part.size();
    bytes.remove_prefix(part.size());
  }
}

}  // namespace airlock::gateway
