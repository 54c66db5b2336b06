// Encryption at rest, with XChaCha20-Poly1305. The keys are files beside the catalog, never in it.
#pragma once

#include <map>
#include <string>

#include "base/os/fd.h"
#include "model/secret.h"

namespace airlock::store {

inline constexpr size_t kKeyBytes = 32;

// A random nonce, and then the encrypted value.
std::string encrypt(std::string_view key, std::string_view value, std::string_view purpose);
// Empty unless it was encrypted with this key and for this purpose, and is unchanged.
std::optional<std::string> decrypt(std::string_view key, std::string_view encrypted,
                                   std::string_view purpose);

class Vault {
 public:
  // Loads the keys in `folder`, and makes the first if there is none.
  explicit Vault(const Path& folder);
  // With the result of keys().
  explicit Vault(StringMap keys);
  static Vault with_new_key();

  const StringMap& keys() const { return keys_; }

  // A value opens only with the `purpose` that it was sealed for.
  Sealed seal(std::string_view value, std::string_view purpose) const;
  std::string open(const Sealed& sealed, std::string_view purpose) const;
  // A key for one purpose, which stays the same for as long as the oldest key file does.
  std::string derive_key(std::string_view purpose) const;

 private:
  Path folder_;
  StringMap keys_;  // By id. Ids start with their date, so the last is the newest.
};

}  // namespace airlock::store
