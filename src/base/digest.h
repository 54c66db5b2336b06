// Digests and checksums, in hex.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <openssl/types.h>

#include "base/os/fd.h"

namespace airlock {

class Sha256 {
 public:
  Sha256();
  void add(std::string_view bytes);
  // Ends it.
  std::string hex();

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

std::string sha256(std::string_view bytes);
std::string sha256_of_file(const Path& path);
// Over the size, and the offset and bytes of each block that is not all zeros. So holes cost nothing.
std::string sparse_sha256_of_file(const Path& path);
std::string hmac_sha256(std::string_view key, std::string_view message);
// Only for protocols that prescribe them.
std::string md5(std::string_view bytes);
std::string sha1(std::string_view bytes);
std::string hmac_sha1(std::string_view key, std::string_view message);
std::string pbkdf2_sha256(std::string_view password, std::string_view salt, int iterations);
// Takes the same time wherever they differ.
bool digests_match(std::string_view a, std::string_view b);

// For finding damage, not forgery: XXH3-128 over the offset and the bytes of each 4 KiB block that is not all
// zeros. So holes cost nothing, and a copy that has filled them in has the same checksum.
std::string sparse_checksum(const Path& path);

}  // namespace airlock
