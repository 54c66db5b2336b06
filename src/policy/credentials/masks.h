// The spellings of a secret that are searched for in replies, and what the guest gets in their place.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::policy {

struct Mask {
  enum class Encoding : uint8_t { none, base64, hex };

  std::string secret;
  std::string placeholder;
  // How much of the secret's start everyone knows, such as "ghp_".
  size_t public_bytes = 0;
  // Empty for a stored secret. A guest may have chosen an earned value itself, by having a host echo it. All
  // spellings of one such value have the same number here.
  std::optional<size_t> earned_id;
  Encoding encoding = Encoding::none;
};

// The start of `text`, if that marks it as a well-known kind of token.
std::string_view known_prefix(std::string_view text);

// Such as "required" or "postgres". As a mask it would damage replies.
bool is_ordinary_word(std::string_view value);

// The placeholder, cut short or padded with '*'. A body keeps its length and its offsets with this.
std::string fit_placeholder(std::string_view placeholder, size_t length);

// Does nothing for a secret so short that it would turn up by chance, since replacing it would damage
// replies.
void add_mask(std::vector<Mask>& masks, Mask mask);
// Adds the value as it is, as a URL or a JSON string would have it, and in base64 and hex.
void add_spellings(std::vector<Mask>& masks, const std::string& value, const std::string& placeholder,
                   std::optional<size_t> earned_id);

}  // namespace airlock::policy
