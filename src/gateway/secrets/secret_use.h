// The secrets of one request: those that go out with it, and the cookies and tokens that they earn.
//
// An earned credential is as good as its secret, so the guest gets a sealed placeholder for it. That is
// swapped back only where the secret itself may go, and only while the sandbox has the secret.
#pragma once

#include "gateway/replies/token_fields.h"
#include "gateway/secrets/keyring.h"
#include "policy/protocols/aws.h"

namespace airlock::gateway {

class SecretUse {
 public:
  // Both must outlive this.
  SecretUse(Keyring& keyring, const policy::Request& request) : keyring_(keyring), request_(request) {}

  // Throws `forbidden` if the guest's request has a stranger's credential for a secret's host.
  void refuse_other_credentials(const http::Head& head) const;
  // Whether it wants the request's whole body, to find a refresh token in it.
  bool wants_body(const http::Head& head) const;
  // Whether sign() needs the whole body.
  bool signs_body(const http::Head& head) const;
  // Whether a token that the request may carry has expired, and the daemon is about to renew it.
  bool awaits_renewal() const;
  // Swaps the placeholders in the rebuilt request, and in `whole_body` unless that is null.
  void add_to(http::Head& outgoing, std::string* whole_body);

  // The last step, for a request that the guest has signed with placeholders for AWS keys. It does nothing to
  // any other. If it returns a signer, the body has to pass through that.
  std::optional<policy::ChunkSigner> sign(http::Head& outgoing, std::string_view whole_body);

  // The rest describes the request as add_to() has left it.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<policy::Mask>& masks() const { return masks_; }
  bool is_signed_for_s3() const { return aws_signing_ && aws_signing_->old_signature.is_for_s3(); }
  // What S3 would read, if the request copies an object.
  const std::optional<policy::Request>& copied_object() const { return copied_object_; }
  bool must_screen_reply() const { return !masks_.empty() || has_secret_for_host(); }
  Scrubber scrubber() { return {masks_, keyring_.suspicion}; }
  std::string scrub(std::string text) { return gateway::scrub(std::move(text), masks_, keyring_.suspicion); }
  void scrub(http::Headers& headers) { gateway::scrub(headers, masks_, keyring_.suspicion); }
  // Whether its path ends in a word such as "token" or "login", on a host where tokens are kept from the
  // guest.
  bool may_be_issued_tokens() const;

  // Seals the cookies, and any tokens in a redirect's URL. This and the next add to masks().
  void seal_headers(http::Headers& headers);
  // Empty unless this reply could bring tokens that a secret has earned.
  std::optional<TokenFields> token_sealer(const http::Head& reply, TokenFields::Length length);

  // The same for a body that is whole. Returns whether it has changed anything.
  bool seal_tokens_in(const http::Head& reply, std::string& body);

 private:
  struct AwsSigning {
    policy::AwsSignature old_signature;
    policy::AwsKeys keys;
    policy::Credential secret;            // It holds the keys, or has earned them.
    std::optional<std::string> partners;  // Only for earned keys, as their sealed value has them.
  };

  std::optional<AwsSigning> aws_signing_for(const http::Head& head) const;
  bool has_aws_placeholder(const http::Head& head) const;
  void note_aws_keys(const AwsSigning& signing, const http::Head& outgoing);
  bool is_stored_object(const http::Head& reply) const;
  bool has_secret_for_host() const;
  std::vector<policy::Credential> with_earned_tokens(const http::Head& head) const;
  void open_refresh_token(http::Head& outgoing, std::string& body);
  void note_carried(const policy::Credential& credential);
  void note_partners(const std::string& partners);
  const policy::Credential* sealing_secret() const;
  void note_earned(const policy::Credential& earner, const std::string& value,
                   const std::string& placeholder);
  std::optional<std::string> seal_token(TokenField field, bool is_nested, const std::string& value);
  TokenFields make_sealer(TokenFields::Syntax syntax, TokenFields::Length length);

  Keyring& keyring_;
  const policy::Request& request_;
  std::vector<std::string> names_;
  std::vector<policy::Mask> masks_;
  std::vector<policy::Credential>
      carried_;  // The secrets that went with it, themselves or by what they earned.

  std::optional<AwsSigning> aws_signing_;  // For this request.
  std::optional<policy::Request> copied_object_;
  std::optional<std::string> earned_aws_key_;  // From its reply.
};

}  // namespace airlock::gateway
