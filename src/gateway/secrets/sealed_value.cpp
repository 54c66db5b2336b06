#include "gateway/secrets/sealed_value.h"

#include <algorithm>

#include <openssl/err.h>
#include <openssl/evp.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"
#include "policy/credentials/masks.h"

namespace airlock::gateway {
namespace {

constexpr std::string_view kSealMark = "airlock_";
constexpr int kTagBytes = 16;

std::string_view public_start(std::string_view value) {
  const auto parts = split(value, '.');
  const bool is_jwt = value.starts_with("eyJ") && parts.size() == 3 && parts[2].size() >= 16 &&
                      is_word(value, "-_.") && !contains(value, kSealMark);
  return is_jwt ? value.substr(0, value.size() - parts[2].size()) : policy::known_prefix(value);
}

std::string fingerprint_of(const policy::Credential& credential) {
  return sha256(credential.sealing_key).substr(0, 12);
}

// Encrypts or decrypts `text` in place. SIV takes no nonce, so one value always has one placeholder.
// `tag` is written when encrypting, and checked when decrypting.
bool run_siv(bool encrypt, std::string_view key, std::string context, std::string& tag, std::string& text) {
  const auto bytes = [](std::string& any) { return reinterpret_cast<unsigned char*>(any.data()); };
  const std::unique_ptr<EVP_CIPHER, void (*)(EVP_CIPHER*)> cipher(
      EVP_CIPHER_fetch(nullptr, "AES-256-SIV", nullptr), EVP_CIPHER_free);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> state(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  if (!cipher || !state || std::ssize(key) != EVP_CIPHER_get_key_length(cipher.get())) return false;
  std::string key_bytes(key);
  int written = 0;
  return EVP_CipherInit_ex2(state.get(), cipher.get(), bytes(key_bytes), nullptr, encrypt ? 1 : 0, nullptr) ==
             1 &&
         (encrypt || EVP_CIPHER_CTX_ctrl(state.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag.data()) == 1) &&
         EVP_CipherUpdate(state.get(), nullptr, &written, bytes(context), static_cast<int>(context.size())) ==
             1 &&
         EVP_CipherUpdate(state.get(), bytes(text), &written, bytes(text), static_cast<int>(text.size())) ==
             1 &&
         EVP_CipherFinal_ex(state.get(), bytes(text), &written) == 1 &&
         (!encrypt || EVP_CIPHER_CTX_ctrl(state.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag.data()) == 1);
}

}  // namespace

std::string partners_of_first(std::span<const policy::Credential> carried) {
  std::vector<std::string> fingerprints;
  for (size_t index = 1; index < carried.size(); ++index)
    fingerprints.push_back(fingerprint_of(carried[index]));
  return join(fingerprints, ",");
}

bool is_partner(std::string_view partners, const policy::Credential& credential) {
  return !partners.empty() && contains(partners, fingerprint_of(credential));
}

bool partners_allow(const SealedValue& content, std::span<const policy::Credential> credentials,
                    const policy::Request& request) {
  return content.partners.empty() ||
         std::ranges::all_of(split(content.partners, ','), [&](std::string_view partner) {
           return std::ranges::any_of(credentials, [&](const policy::Credential& credential) {
             return policy::applies_to(credential, request) && fingerprint_of(credential) == partner;
           });
         });
}

std::string seal(std::string_view key, std::string_view purpose, const SealedValue& content) {
  const std::string_view start = public_start(content.value);
  std::string tag(kTagBytes, '\0');
  std::string text = content.partners + " " + content.note + "\n" + content.value.substr(start.size());
  if (!run_siv(/*encrypt=*/true, key, fmt::format("{}\n{}", purpose, start), tag, text))
    fail(Code::internal, "cannot encrypt a credential that the origin has issued");
  return fmt::format("{}{}{}", start, kSealMark, with_url_alphabet(to_base64(tag + text)));
}

std::optional<SealedValue> unseal(std::string_view key, std::string_view purpose,
                                  std::string_view placeholder) {
  const size_t mark = placeholder.find(kSealMark);
  if (mark == std::string_view::npos) return std::nullopt;
  const std::string start(placeholder.substr(0, mark));
  std::string text = from_base64url(std::string(placeholder.substr(mark + kSealMark.size()))).value_or("");
  if (text.size() <= kTagBytes) return std::nullopt;
  std::string tag = text.substr(0, kTagBytes);
  text.erase(0, kTagBytes);
  if (!run_siv(/*encrypt=*/false, key, fmt::format("{}\n{}", purpose, start), tag, text)) {
    // OpenSSL would blame the next failure of TLS on this one.
    ERR_clear_error();
    return std::nullopt;
  }
  const auto [first_line, rest] = cut(text, '\n');
  const auto [partners, note] = cut(first_line, ' ');
  return SealedValue{std::string(note.value_or("")), start + std::string(rest.value_or("")),
                     std::string(partners)};
}

std::vector<std::string> sealed_placeholders_in(std::string_view text) {
  const auto belongs = [&](size_t at) { return is_word(text.substr(at, 1), "-_."); };
  std::vector<std::string> found;
  for (size_t end = 0; (end = text.find(kSealMark, end)) != std::string_view::npos;) {
    size_t start = end;
    while (start > 0 && belongs(start - 1)) --start;
    while (end < text.size() && belongs(end)) ++end;
    found.emplace_back(text.substr(start, end - start));
  }
  return found;
}

bool looks_like_token(std::string_view value) { return value.size() >= 20 && !public_start(value).empty(); }

}  // namespace airlock::gateway
