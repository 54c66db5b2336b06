// Encryption at rest, with XChaCha20-Poly1305. The keys are files beside the catalog, never in it.
#pragma once

#include <map>
#include <string>

#include "base/os/fd.h"
#include "model/secret.h"

namespace airlock::store {

class Vault {
 public:
  // Loads the keys in `folder`, and makes the first if there is none.
  explicit Vault(const Path& folder);

  // A value opens only with the `purpose` that it was sealed for.
  Sealed seal(std::string_view value, std::string_view purpose) const;
  std::string open(const Sealed& sealed, std::string_view purpose) const;
  // A key for one purpose, which stays the same for as long as the oldest key file does.
  std::string derive_key(std::string_view purpose) const;

 private:
  Path folder_;
  std::map<std::string, std::string> keys_;  // By id. Ids start with their date, so the last is the newest.
};

}  // namespace airlock::store
