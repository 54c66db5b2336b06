#include "base/digest.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/big_endian.h"
#include "base/error.h"
#include "base/os/sparse_reader.h"
#include "base/text.h"

namespace airlock {
namespace {

std::string digest_of(const EVP_MD* algorithm, std::string_view bytes) {
  std::string digest(EVP_MD_get_size(algorithm), '\0');
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                 algorithm, nullptr) != 1)
    fail(Code::internal, "cannot compute a digest");
  return to_hex(digest);
}

std::string hmac(const EVP_MD* algorithm, std::string_view key, std::string_view message) {
  std::string digest(EVP_MD_get_size(algorithm), '\0');
  if (HMAC(algorithm, key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(message.data()), message.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr)
    fail(Code::internal, "cannot compute an HMAC");
  return to_hex(digest);
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit(context_.get(), EVP_sha256()) != 1)
    fail(Code::internal, "cannot start a digest");
}

void Sha256::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Sha256::hex() {
  std::string digest(32, '\0');
  EVP_DigestFinal(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return to_hex(digest);
}

std::string sha256(std::string_view bytes) {
  Sha256 digest;
  digest.add(bytes);
  return digest.hex();
}

std::string sha256_of_file(const Path& path) {
  const Fd file = open_file(path, O_RDONLY);
  Sha256 digest;
  read_to(file.get(), [&](std::string_view bytes) { digest.add(bytes); });
  return digest.hex();
}

std::string md5(std::string_view bytes) { return digest_of(EVP_md5(), bytes); }
std::string sha1(std::string_view bytes) { return digest_of(EVP_sha1(), bytes); }

std::string hmac_sha1(std::string_view key, std::string_view message) {
  return hmac(EVP_sha1(), key, message);
}
std::string hmac_sha256(std::string_view key, std::string_view message) {
  return hmac(EVP_sha256(), key, message);
}

std::string pbkdf2_sha256(std::string_view password, std::string_view salt, int iterations) {
  std::string key(32, '\0');
  if (PKCS5_PBKDF2_HMAC(std::to_address(password.begin()), static_cast<int>(password.size()),
                        reinterpret_cast<const unsigned char*>(salt.data()), static_cast<int>(salt.size()),
                        iterations, EVP_sha256(), static_cast<int>(key.size()),
                        reinterpret_cast<unsigned char*>(key.data())) != 1)
    fail(Code::internal, "cannot derive a key from a password");
  return to_hex(key);
}

bool digests_match(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string sparse_sha256_of_file(const Path& path) {
  const Fd file = open_file(path, O_RDONLY);
  SparseReader reader(file.get());
  Sha256 digest;
  digest.add(big_endian(reader.size(), 8));
  while (const auto run = reader.next()) {
    for (size_t at = 0; at < run->bytes.size(); at += SparseReader::kBlock) {
      digest.add(big_endian(run->offset + at, 8));
      digest.add(run->bytes.substr(at, SparseReader::kBlock));
    }
  }
  // Otherwise a file could be made whose plain SHA-256 is this.
  return "sparse" + digest.hex();
}

std::string sparse_checksum(const Path& path) {
  const Fd file = open_file(path, O_RDONLY);
  SparseReader reader(file.get());
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  while (const auto run = reader.next()) {
    for (size_t at = 0; at < run->bytes.size(); at += SparseReader::kBlock) {
      const uint64_t offset = htole64(run->offset + at);
      const std::string_view block = run->bytes.substr(at, SparseReader::kBlock);
      XXH3_128bits_update(&state, &offset, sizeof offset);
      XXH3_128bits_update(&state, block.data(), block.size());
    }
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace airlock
