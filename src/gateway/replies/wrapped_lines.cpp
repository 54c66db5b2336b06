#include "gateway/replies/wrapped_lines.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace airlock::gateway {
namespace {

// MIME wraps at 76, PEM at 64, and GitHub and xxd at 60. A deeply nested property list goes down to 16.
constexpr size_t kShortestUsualLine = 16;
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

bool ends_with_digits(std::string_view text, size_t count) {
  return text.size() >= count && std::ranges::all_of(text.substr(text.size() - count), is_encoding_digit);
}

}  // namespace

std::optional<JoinedLines> JoinedLines::of(std::string_view piece, size_t from) {
  JoinedLines joined;
  size_t line = from;
  const auto take_line = [&](size_t end) {
    joined.text_.reserve(piece.size() - from);
    joined.lines_.push_back({joined.text_.size(), line});
    joined.text_.append(piece.substr(line, end - line));
  };
  // A search for each first byte of a break is much faster than one search for any of them.
  constexpr std::string_view kFirstBytes = "\r\n\\";
  std::array<size_t, kFirstBytes.size()> found{};
  const auto next_candidate = [&](size_t start) {
    for (size_t index = 0; index < found.size(); ++index) {
      if (found[index] < start) found[index] = piece.find(kFirstBytes[index], start);
    }
    return std::ranges::min(found);
  };
  for (size_t at = 0; (at = next_candidate(std::max(at, line) + 1)) < piece.size();) {
    if (!is_encoding_digit(piece[at - 1])) continue;
    const size_t end = at + break_length(piece.substr(at));
    if (end == at) continue;
    if (end < piece.size() && !is_encoding_digit(piece[end])) continue;
    joined.ends_with_short_line_ = end == piece.size() && contains(piece.substr(at), "\n") &&
                                   !ends_with_digits(piece.substr(0, at), kShortestUsualLine);
    take_line(at);
    line = end;
  }
  if (line == from) return std::nullopt;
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
