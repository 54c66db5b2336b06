// What a browser's requests must show to use a session, and the cookie that they show it with.
#pragma once

#include "net/http/connection.h"
#include "service/tenancy/sessions.h"

namespace airlock::server {

// Throws `forbidden` for a request that another origin's page has made. `console_url` is the origin that a
// proxy in front of the daemon has, if any.
void require_same_origin(const http::Head& request, const std::optional<std::string>& console_url);
// Whether the Host header is a name of loopback, which no other site's DNS can have led a browser to.
bool is_for_loopback(const http::Head& request);

// Empty unless the request has a session's token. The result points into the request.
std::optional<service::SessionProof> session_proof_in(const http::Head& request);
// The value of Set-Cookie. An empty `value` removes the cookie.
std::string session_cookie(const std::string& id, const std::string& value, bool is_secure);

}  // namespace airlock::server
