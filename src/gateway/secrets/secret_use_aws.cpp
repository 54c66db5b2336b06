// The part of SecretUse that signs requests with AWS keys, which a secret holds or has earned from STS.
#include "base/clock.h"
#include "gateway/secrets/sealed_value.h"
#include "gateway/secrets/secret_use.h"

namespace airlock::gateway {
namespace {

std::string spaced_hex(std::string_view bytes) {
  std::string text;
  for (const char& byte : bytes) text += (text.empty() ? "" : " ") + to_hex({&byte, 1});
  return text;
}

}  // namespace

std::optional<SecretUse::AwsSigning> SecretUse::aws_signing_for(const http::Head& head) const {
  if (!has_secret_for_host()) return std::nullopt;
  const auto signature = policy::AwsSignature::find(head);
  if (!signature) return std::nullopt;
  for (const policy::Credential& secret : keyring_.credentials()) {
    if (!policy::applies_to(secret, request_)) continue;
    const auto* stored = std::get_if<policy::AwsSecretKey>(&secret.kind);
    if (stored != nullptr && signature->key_id == secret.placeholder)
      return AwsSigning{*signature, {stored->access_key_id, secret.value, stored->session_token}, secret};
    const auto earned = unseal(secret.sealing_key, kTokenPurpose, signature->session_token);
    if (earned && earned->note.starts_with(kAwsKeyNote) &&
        partners_allow(*earned, keyring_.credentials(), request_))
      return AwsSigning{*signature,
                        {signature->key_id, earned->note.substr(kAwsKeyNote.size()), earned->value},
                        secret,
                        earned->partners};
  }
  return std::nullopt;
}

bool SecretUse::has_aws_placeholder(const http::Head& head) const {
  const auto signature = policy::AwsSignature::find(head);
  return signature &&
         std::ranges::count(keyring_.credentials(), signature->key_id, &policy::Credential::placeholder) > 0;
}

bool SecretUse::signs_body(const http::Head& head) const {
  const auto signing = aws_signing_for(head);
  return signing && policy::needs_body_to_sign(signing->old_signature, head);
}

void SecretUse::note_aws_keys(const AwsSigning& signing, const http::Head& outgoing) {
  const auto& [old_signature, keys, secret, partners] = signing;
  if (const auto source = policy::source_of_copy(request_, outgoing)) {
    const auto grants_it = [&](const policy::Rule& rule) {
      return rule.matches(source->read) && (!source->needs_rule_for_path || !rule.literal_path().empty());
    };
    const auto may_read_it = [&](const policy::Credential& binding) {
      return binding.name == signing.secret.name && std::ranges::any_of(binding.rules, grants_it);
    };
    if (std::ranges::none_of(keyring_.credentials(), may_read_it))
      fail(Code::forbidden, "it copies from {}, which the secret {} may not read{}",
           quote(source->read.authority() + source->read.path.str()), secret.name,
           source->needs_rule_for_path ? " unless it is stored for that bucket, as HOST/BUCKET/**" : "");
    copied_object_ = source->read;
  }
  note_carried(secret);
  if (!partners) return policy::require_unexpired(secret, now_ms());
  note_partners(*partners);
  // A gateway that began after they were earned learns of them here.
  note_earned(secret, keys.session_token, old_signature.session_token);
  note_earned(secret, keys.secret_access_key,
              seal(secret.sealing_key, kHiddenPurpose, {"", keys.secret_access_key}));
}

std::optional<policy::ChunkSigner> SecretUse::sign(http::Head& outgoing, std::string_view whole_body) {
  if (!aws_signing_) return std::nullopt;
  auto [signature, chunks] =
      policy::sign_again(outgoing, aws_signing_->old_signature, aws_signing_->keys, whole_body);
  // With an echo of it, anyone could repeat the request.
  for (const std::string& spelling : {signature, percent_encode(signature)})
    policy::add_mask(masks_, {spelling, aws_signing_->secret.placeholder});
  // When S3 rejects a signature, it shows what it has signed, also as hex with spaces.
  const std::string& token = aws_signing_->keys.session_token;
  for (const std::string& spelling : {token, percent_encode(token)}) {
    if (is_signed_for_s3())
      policy::add_mask(masks_, {spaced_hex(spelling), aws_signing_->secret.placeholder});
  }
  return std::move(chunks);
}

}  // namespace airlock::gateway
