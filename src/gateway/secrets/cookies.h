// Cookies on a secret's hosts. A session cookie is as good as the secret, so the guest gets a sealed
// placeholder for each cookie that such a host sets. That also tells those cookies from any that the guest
// has made up.
#pragma once

#include "policy/credentials/credentials.h"

namespace airlock::gateway {

struct SealedCookie {
  // The secret whose rules the cookie is bound to. It is null for one that was set outside all rules.
  const policy::Credential* earner = nullptr;
  // The secrets that earned it along with that one, as a sealed value names them.
  std::string partners;
  // Whether replies are searched for it. Doing so for a setting, such as a language, would damage them.
  bool is_confidential = false;
  std::string value;
  std::string placeholder;
};

// The secret that keeps strangers' credentials away from the request's host, or null.
const policy::Credential* exclusive_secret(std::span<const policy::Credential> credentials,
                                           const policy::Request& request);

// Replaces the value in the text of a Set-Cookie header, unless it can be left as it is. `carried` are the
// secrets that the request had with it.
std::optional<SealedCookie> seal_cookie(std::string& set_cookie,
                                        std::span<const policy::Credential> credentials,
                                        const policy::Request& request,
                                        std::span<const policy::Credential> carried);

// Swaps the placeholders in the request's Cookie headers, and returns those cookies. It leaves out a cookie
// whose secret may not go with this request, or has changed its rules since. Throws `forbidden` for one that
// the host did not set.
std::vector<SealedCookie> open_cookies(http::Headers& headers,
                                       std::span<const policy::Credential> credentials,
                                       const policy::Request& request);

}  // namespace airlock::gateway
