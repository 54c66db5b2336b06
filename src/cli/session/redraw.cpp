#include "cli/session/redraw.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"

namespace airlock::cli {
namespace {

// Several full screens, with colours.
constexpr size_t kRepeatedBytes = 64 * kKiB;
constexpr char kEscape = '\x1b';

// The length of the escape sequence or the character at the start, as ECMA-48 has them. Empty if it is cut
// short.
std::optional<size_t> token_length(std::string_view text) {
  const auto through_first = [&](size_t from, auto is_last) -> std::optional<size_t> {
    const auto last = std::find_if(text.begin() + from, text.end(), is_last);
    return last == text.end() ? std::nullopt : std::optional<size_t>(last - text.begin() + 1);
  };
  if (text[0] != kEscape)
    return through_first(1, [](char byte) { return (byte & 0xc0) != 0x80; }).value_or(text.size() + 1) - 1;
  if (text.size() < 2) return std::nullopt;
  if (text[1] == '[') return through_first(2, [](char byte) { return byte < 0x20 || byte > 0x3f; });
  if (!contains("]P_^X", text.substr(1, 1)))
    return through_first(1, [](char byte) { return byte < 0x20 || byte > 0x2f; });
  // A string ends with a bell, or at the next escape, which is normally the start of its terminator.
  const auto length = through_first(2, [](char byte) { return byte == '\a' || byte == kEscape; });
  return length && text[*length - 1] == kEscape ? *length - 1 : length;
}

bool only_draws(std::string_view token) {
  if (token == "\a" || token == "\x05") return false;
  if (token[0] != kEscape) return true;
  if (token[1] != '[') return !contains("]P_^XZ\\", token.substr(1, 1));
  return !contains("cnt", token.substr(token.size() - 1)) && !token.ends_with("$p") &&
         !(token[2] == '>' && token.ends_with('q')) &&
         !(token[2] == '?' && (token.ends_with('u') || token.ends_with('m')));
}

// `modes` gets the sequence that last set each one.
void note_modes(std::string_view token, std::map<std::string, std::string>& modes) {
  if (token == "\x1b=" || token == "\x1b>") modes["keypad"] = token;
  if (!token.starts_with("\x1b[")) return;
  if (token.ends_with('u') && (token[2] == '>' || token[2] == '<')) modes["keyboard protocol"] = token;
  if (token.starts_with("\x1b[>4") && token.ends_with('m')) modes["modified keys"] = token;
  if (token[2] != '?' || (!token.ends_with('h') && !token.ends_with('l'))) return;
  for (const auto number : split(token.substr(3, token.size() - 4), ';'))
    modes[std::string(number)] = fmt::format("\x1b[?{}{}", number, token.back());
}

}  // namespace

std::string redraw_from(std::string_view output) {
  std::map<std::string, std::string> modes;
  std::string repeated;
  while (!output.empty()) {
    const auto length = token_length(output);
    if (!length) break;
    const bool is_repeated = output.size() <= kRepeatedBytes;
    const std::string_view token = take_up_to(output, *length);
    if (!is_repeated) note_modes(token, modes);
    if (is_repeated && only_draws(token)) repeated += token;
  }
  std::string text;
  for (const auto& [name, sequence] : modes) text += sequence;
  // The rest of a sequence that is cut short comes with the next output.
  return text + "\x1b[H\x1b[2J" + repeated + std::string(output);
}

}  // namespace airlock::cli
