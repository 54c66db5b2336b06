// Small string helpers. Case means ASCII case.
#pragma once

#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }
// Whether `text` has only letters, digits and characters of `extra`.
bool is_word(std::string_view text, std::string_view extra);
bool has_control(std::string_view text);

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

bool contains(std::string_view text, std::string_view part);
bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts);
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices);

// Removes up to `count` bytes from the front of `input`, and returns them.
std::string_view take_up_to(std::string_view& input, uint64_t count);
std::string_view trim(std::string_view text);
// Drops the byte-order mark that Windows editors put in front of a file.
std::string_view without_bom(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

struct Halves {
  std::string_view before;
  std::optional<std::string_view> after;  // Empty if there was no separator.
};
Halves cut(std::string_view text, char separator);

// Returns whether anything was replaced.
bool replace_all(std::string& text, std::string_view from, std::string_view to);

template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const char* const first = std::to_address(text.begin());
  const auto [end, error] = std::from_chars(first, first + text.size(), value, base);
  if (error != std::errc() || end != first + text.size()) return std::nullopt;
  return value;
}

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string to_valid_utf8(std::string_view bytes);
// Escapes all that a terminal or a log could take for something other than text.
std::string printable(std::string_view bytes);
// Keeps `limit` bytes, and puts "[...]" in place of the middle, so that padding hides neither end.
std::string shorten(std::string text, size_t limit);
// Someone else's text, fit for an error message: printable, shortened and in quotes.
std::string quote(std::string_view bytes);

// One word for a POSIX shell. It is in single quotes unless it needs none.
std::string shell_quote(std::string_view text);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);
// Turns base64 into the form that URLs and JWTs use: '-' and '_' for '+' and '/', and no padding.
std::string with_url_alphabet(std::string base64);
std::optional<std::string> from_base64url(std::string text);
std::string percent_encode(std::string_view bytes);
// Empty if a '%' is not followed by two hex digits.
std::optional<std::string> percent_decode(std::string_view text);

}  // namespace airlock
