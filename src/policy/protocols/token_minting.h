// How the daemon trades a stored credential for a short-lived token: the request to send, and what the reply
// means.
#pragma once

#include "net/http/message.h"
#include "policy/credentials/kinds.h"

namespace airlock::policy {

struct TokenRequest {
  std::string url;
  http::Headers headers;
  std::string body;
};

// For both, the credential must be of a kind that is minted.
std::string token_url_of(const StoredCredential& credential);
TokenRequest make_token_request(const StoredCredential& credential, int64_t now);

struct TokenReply {
  std::string access_token;  // Empty if there is none, and then `problem` says why.
  int64_t expires_at = 0;
  // The credential with its new refresh token. It has to be stored even if there is no access token, since
  // the old refresh token is spent.
  std::optional<StoredCredential> rotated;
  std::string problem;  // Printable, and free of secrets.
  // The endpoint says that the grant or the refresh token is no good, so trying again is of no use.
  bool is_rejected = false;
};

// `asked_at` is when the request was made.
TokenReply read_token_reply(const StoredCredential& credential, int status, std::string_view body,
                            int64_t asked_at);

// The claims of a JWT, unverified. Empty for any other text.
json::object claims_of(std::string_view jwt);

}  // namespace airlock::policy
