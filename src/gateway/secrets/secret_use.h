// The secrets of one request: those that go out with it, and the cookies and tokens that they earn.
//
// An earned credential is as good as its secret, so the guest gets a sealed placeholder for it. That is
// swapped back only where the secret itself may go, and only while the sandbox has the secret.
#pragma once

#include "gateway/replies/token_fields.h"
#include "gateway/secrets/keyring.h"

namespace airlock::gateway {

class SecretUse {
 public:
  // Both must outlive this.
  SecretUse(Keyring& keyring, const policy::Request& request) : keyring_(keyring), request_(request) {}

  // Throws `forbidden` if the guest's request has a stranger's credential for a secret's host.
  void refuse_other_credentials(const http::Head& head) const;
  // Whether it wants the request's whole body, to find a refresh token in it or to sign it.
  bool wants_body(const http::Head& head) const;
  // Swaps the placeholders in the rebuilt request, and in `whole_body` unless that is null.
  void add_to(http::Head& outgoing, std::string* whole_body);

  // The last step, for a request that the guest has signed with earned STS keys. It does nothing to any
  // other.
  void sign(http::Head& outgoing, std::optional<std::string_view> whole_body) const;

  // The rest describes the request as add_to() has left it.
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<policy::Mask>& masks() const { return masks_; }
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
  std::optional<std::string> aws_key_for(const http::Head& head) const;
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

  std::optional<std::string> signing_key_;     // For this request.
  std::optional<std::string> earned_aws_key_;  // From its reply.
};

}  // namespace airlock::gateway
