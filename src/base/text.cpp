#include "base/text.h"

#include <algorithm>

#include <boost/algorithm/hex.hpp>
#include <boost/beast/core/detail/base64.hpp>
#include <fmt/core.h>

namespace airlock {
namespace {

namespace base64 = boost::beast::detail::base64;

char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }

struct CodePoint {
  char32_t value = 0;
  size_t length = 0;  // 0 if the bytes are not UTF-8.
};

CodePoint first_code_point(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (bytes.size() < length) return {};
  char32_t value = lead & (0x7f >> length);
  for (const char c : bytes.substr(1, length - 1)) {
    if ((c & 0xc0) != 0x80) return {};
    value = value << 6 | (c & 0x3f);
  }
  const bool overlong = (length == 3 && value < 0x800) || (length == 4 && value < 0x10000);
  if (overlong || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) return {};
  return {value, length};
}

// C0 and C1 controls, line separators, and the marks that reorder text.
bool is_unprintable(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c <= 0x9f) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

bool is_word(std::string_view text, std::string_view extra) {
  return std::ranges::all_of(
      text, [&](char c) { return is_letter(c) || is_digit(c) || extra.find(c) != std::string_view::npos; });
}

bool has_control(std::string_view text) { return std::ranges::any_of(text, is_control); }

std::string to_lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), lower);
  return result;
}

std::string to_upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - ('a' - 'A')) : c;
  return result;
}

bool equal_ignoring_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower, lower);
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

std::string_view take_up_to(std::string_view& input, uint64_t count) {
  const std::string_view piece = input.substr(0, count);
  input.remove_prefix(piece.size());
  return piece;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

Halves cut(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, std::nullopt};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (;;) {
    const auto [part, rest] = cut(text, separator);
    parts.push_back(part);
    if (!rest) return parts;
    text = *rest;
  }
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const auto& part : parts) {
    if (&part != parts.data()) result += separator;
    result += part;
  }
  return result;
}

bool replace_all(std::string& text, std::string_view from, std::string_view to) {
  if (from.empty()) return false;
  // Into a new string, since replacing in place takes quadratic time.
  std::string result;
  size_t start = 0;
  for (size_t at = 0; (at = text.find(from, start)) != std::string::npos; start = at + from.size())
    result.append(text, start, at - start).append(to);
  if (start > 0) text = std::move(result.append(text, start));
  return start > 0;
}

std::string to_valid_utf8(std::string_view bytes) {
  if (std::ranges::none_of(bytes, [](unsigned char byte) { return byte >= 0x80; })) return std::string(bytes);
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = first_code_point(bytes).length;
    text += length > 0 ? bytes.substr(0, length) : "\xef\xbf\xbd";
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string printable(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(bytes);
  std::string text;
  while (!bytes.empty()) {
    const CodePoint point = first_code_point(bytes);
    const std::string_view unit = bytes.substr(0, std::max<size_t>(point.length, 1));
    if (unit == "\n") {
      text += "\\n";
    } else if (is_unprintable(point.value)) {
      for (const char c : unit) text += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      text += unit;
    }
    bytes.remove_prefix(unit.size());
  }
  return text;
}

std::string shorten(std::string text, size_t limit) {
  if (text.size() > limit) text.replace(limit / 2, text.size() - limit, "[...]");
  return text;
}

std::string quote(std::string_view bytes) {
  constexpr size_t kLongest = 200;
  return fmt::format("'{}{}'", printable(bytes.substr(0, kLongest)), bytes.size() > kLongest ? "..." : "");
}

std::string shell_quote(std::string_view text) {
  std::string word(text);
  if (!word.empty() && is_word(word, "-_./:@,+")) return word;
  replace_all(word, "'", R"('\'')");
  return "'" + word + "'";
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(text));
  return text;
}

std::optional<std::string> from_hex(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const auto byte = text.size() >= 2 ? parse_integer<uint8_t>(take_up_to(text, 2), 16) : std::nullopt;
    if (!byte) return std::nullopt;
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  for (int padding = 0; padding < 2 && text.ends_with('='); ++padding) text.remove_suffix(1);
  std::string bytes(base64::decoded_size(text.size() + 4), '\0');
  const auto [written, consumed] = base64::decode(bytes.data(), text.data(), text.size());
  if (consumed != text.size() || text.size() % 4 == 1) return std::nullopt;
  bytes.resize(written);
  return bytes;
}

std::string with_url_alphabet(std::string base64) {
  std::ranges::replace(base64, '+', '-');
  std::ranges::replace(base64, '/', '_');
  std::erase(base64, '=');
  return base64;
}

std::optional<std::string> from_base64url(std::string text) {
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  return from_base64(text);
}

std::string percent_encode(std::string_view bytes) {
  std::string text;
  for (const char c : bytes) {
    text +=
        is_word({&c, 1}, "-._~") ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return text;
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      bytes += text[i];
      continue;
    }
    const auto value =
        i + 2 < text.size() ? parse_integer<unsigned char>(text.substr(i + 1, 2), 16) : std::nullopt;
    if (!value) return std::nullopt;
    bytes += static_cast<char>(*value);
    i += 2;
  }
  return bytes;
}

}  // namespace airlock
