#include "store/vault.h"

#include <sodium.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/text.h"

namespace airlock::store {
namespace {

static_assert(kKeyBytes == crypto_aead_xchacha20poly1305_ietf_KEYBYTES);
constexpr size_t kNonceBytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES;
constexpr size_t kTagBytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(std::to_address(text.begin()));
}

unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

const unsigned char* checked_key(std::string_view key) {
  if (sodium_init() < 0) fail(Code::internal, "cannot start libsodium");
  if (key.size() != kKeyBytes) fail(Code::internal, "a key has the wrong length");
  return bytes_of(key);
}

}  // namespace

std::string encrypt(std::string_view key, std::string_view value, std::string_view purpose) {
  std::string encrypted = random_bytes(kNonceBytes);
  encrypted.resize(kNonceBytes + value.size() + kTagBytes);
  crypto_aead_xchacha20poly1305_ietf_encrypt(room_in(encrypted) + kNonceBytes, nullptr, bytes_of(value),
                                             value.size(), bytes_of(purpose), purpose.size(), nullptr,
                                             bytes_of(encrypted), checked_key(key));
  return encrypted;
}

std::optional<std::string> decrypt(std::string_view key, std::string_view encrypted,
                                   std::string_view purpose) {
  if (encrypted.size() < kNonceBytes + kTagBytes) return std::nullopt;
  std::string value(encrypted.size() - kNonceBytes - kTagBytes, '\0');
  if (crypto_aead_xchacha20poly1305_ietf_decrypt(
          room_in(value), nullptr, nullptr, bytes_of(encrypted) + kNonceBytes, encrypted.size() - kNonceBytes,
          bytes_of(purpose), purpose.size(), bytes_of(encrypted), checked_key(key)) != 0)
    return std::nullopt;
  return value;
}

Vault::Vault(const Path& folder) : folder_(folder) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".key") continue;
    const std::string& key = keys_[entry.path().stem()] = read_file(entry);
    if (key.size() != kKeyBytes) fail(Code::internal, "the key file {} is damaged", entry.path().native());
  }
  if (!keys_.empty()) return;
  keys_ = with_new_key().keys();
  replace_file(folder / (keys_.begin()->first + ".key"), keys_.begin()->second, 0400);
}

Vault::Vault(StringMap keys) : keys_(std::move(keys)) {}

Vault Vault::with_new_key() {
  return Vault(
      StringMap{{format_time(now_ms()).substr(0, 10) + "-" + random_text(8), random_bytes(kKeyBytes)}});
}

Sealed Vault::seal(std::string_view value, std::string_view purpose) const {
  const auto& [id, key] = *keys_.rbegin();
  return {id, to_base64(encrypt(key, value, purpose))};
}

std::string Vault::open(const Sealed& sealed, std::string_view purpose) const {
  const auto key = keys_.find(sealed.key_id);
  if (key == keys_.end())
    fail(Code::internal, "the key file {}.key is missing", (folder_ / sealed.key_id).native());
  auto value = decrypt(key->second, from_base64(sealed.ciphertext).value_or(""), purpose);
  if (!value)
    fail(Code::internal,
         "a sealed record does not decrypt, because it was changed in the catalog. If it is a secret, remove "
         "it "
         "and store it again");
  return std::move(*value);
}

std::string Vault::derive_key(std::string_view purpose) const {
  return hmac_sha256(keys_.begin()->second, purpose);
}

}  // namespace airlock::store
