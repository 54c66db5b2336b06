#include "store/vault.h"

#include <algorithm>

#include <sodium.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/text.h"

namespace airlock::store {
namespace {

constexpr size_t kKeyBytes = crypto_aead_xchacha20poly1305_ietf_KEYBYTES;
constexpr size_t kNonceBytes = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES;
constexpr size_t kTagBytes = crypto_aead_xchacha20poly1305_ietf_ABYTES;

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(std::to_address(text.begin()));
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

Vault::Vault(const Path& folder) : folder_(folder) {
  if (sodium_init() < 0) fail(Code::internal, "cannot start libsodium");
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".key") continue;
    const std::string& key = keys_[entry.path().stem()] = read_file(entry);
    if (key.size() != kKeyBytes) fail(Code::internal, "the key file {} is damaged", entry.path().native());
  }
  if (!keys_.empty()) return;
  const std::string id = format_time(now_ms()).substr(0, 10) + "-" + random_text(8);
  replace_file(folder / (id + ".key"), keys_[id] = random_bytes(kKeyBytes), 0400);
}

Sealed Vault::seal(std::string_view value, std::string_view purpose) const {
  const auto& [id, key] = *keys_.rbegin();
  const std::string nonce = random_bytes(kNonceBytes);
  std::string encrypted(value.size() + kTagBytes, '\0');
  crypto_aead_xchacha20poly1305_ietf_encrypt(room_in(encrypted), nullptr, bytes_of(value), value.size(),
                                             bytes_of(purpose), purpose.size(), nullptr, bytes_of(nonce),
                                             bytes_of(key));
  return {id, to_base64(nonce + encrypted)};
}

std::string Vault::open(const Sealed& sealed, std::string_view purpose) const {
  const auto key = keys_.find(sealed.key_id);
  if (key == keys_.end())
    fail(Code::internal, "the key file {}/{}.key is missing", folder_.native(), sealed.key_id);
  const std::string stored = from_base64(sealed.ciphertext).value_or("");
  std::string value(stored.size() - std::min(stored.size(), kNonceBytes + kTagBytes), '\0');
  if (stored.size() < kNonceBytes + kTagBytes ||
      crypto_aead_xchacha20poly1305_ietf_decrypt(
          room_in(value), nullptr, nullptr, bytes_of(stored) + kNonceBytes, stored.size() - kNonceBytes,
          bytes_of(purpose), purpose.size(), bytes_of(stored), bytes_of(key->second)) != 0) {
    fail(Code::internal,
         "a stored secret does not decrypt: its value or its rules were changed in the catalog. Store the "
         "secret again");
  }
  return value;
}

std::string Vault::derive_key(std::string_view purpose) const {
  return hmac_sha256(keys_.begin()->second, purpose);
}

}  // namespace airlock::store
