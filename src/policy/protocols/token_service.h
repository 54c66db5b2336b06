// The gateway's own answers to a guest that asks for a token. They hold only placeholders, and nothing
// leaves, so no guest can spend a refresh token or log its forks out.
#pragma once

#include <span>

#include "policy/credentials/credentials.h"

namespace airlock::policy {

// Google's libraries are told to find their metadata server under this name.
inline constexpr std::string_view kGoogleMetadataHost = "metadata.airlock.internal";

struct TokenAnswer {
  int status = 200;
  http::Headers headers;
  std::string body;
  std::string secret;  // The name of the secret whose placeholder it has, if any.
};

// Whether the request goes to where one of the credentials has its tokens from.
bool is_for_token_service(std::span<const Credential> credentials, const Request& request);

// Empty if the request has nothing to do with the credentials, and so is for the policy to judge.
std::optional<TokenAnswer> answer_token_call(std::span<const Credential> credentials, const Request& request,
                                             const http::Head& head, std::string_view body, int64_t now);

}  // namespace airlock::policy
