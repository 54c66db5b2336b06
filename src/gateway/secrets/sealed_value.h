// Placeholders that hold their own value, encrypted. The gateway needs no table to swap them back, so they
// still work after a suspend and in a fork.
//
// A placeholder is the value's public start, "airlock_", and the rest of the value under AES-SIV in
// base64url. The public start is a well-known prefix, or the header and claims of a JWT, which clients read.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/credentials/credentials.h"

namespace airlock::gateway {

// What a token's placeholder is sealed for. One that is only hidden is never swapped back.
inline constexpr std::string_view kTokenPurpose = "token";
inline constexpr std::string_view kHiddenPurpose = "hidden";
// No request carries STS's secret key, so it travels in the note of the session token's placeholder, after
// this.
inline constexpr std::string_view kAwsKeyNote = "aws ";

struct SealedValue {
  // One line for the gateway's own use, which the guest can neither read nor change.
  std::string note;
  std::string value;
  // Stands for the other secrets that went with the request which earned it.
  std::string partners;
};

// It cannot be told which of a request's secrets has earned a value. So that is sealed with the key of the
// first, and works only where each of the others may go too.
std::string partners_of_first(std::span<const policy::Credential> carried);
bool is_partner(std::string_view partners, const policy::Credential& credential);
bool partners_allow(const SealedValue& content, std::span<const policy::Credential> credentials,
                    const policy::Request& request);

// `key` is a credential's sealing_key. The placeholder opens only with the same key and `purpose`.
std::string seal(std::string_view key, std::string_view purpose, const SealedValue& content);
std::optional<SealedValue> unseal(std::string_view key, std::string_view purpose,
                                  std::string_view placeholder);

// The words of `text` that have the form of such a placeholder.
std::vector<std::string> sealed_placeholders_in(std::string_view text);
// Whether it has a well-known prefix, or is a JWT.
bool looks_like_token(std::string_view value);

}  // namespace airlock::gateway
