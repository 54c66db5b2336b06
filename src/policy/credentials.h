// Placeholders, and their swap for real values on the way out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "policy/policy.h"

namespace airlock::policy {

// Where a placeholder counts as a credential, beside Authorization and the usual API-key headers.
struct Slots {
  std::vector<std::string> headers;
  std::vector<std::string> query;

  // Throws invalid_request for a name that cannot carry a credential.
  void validate() const;
};
BOOST_DESCRIBE_STRUCT(Slots, (), (headers, query))

// One secret, as one sandbox may use it.
struct Credential {
  std::string name;
  std::string placeholder;
  std::string value;
  Rules rules;
  Slots slots;
};
BOOST_DESCRIBE_STRUCT(Credential, (), (name, placeholder, value, rules, slots))

// Keeps the value's prefix if that is a well-known one, since SDKs check for it, and nothing else of the
// value.
std::string make_placeholder(std::string_view value, std::string_view randomness);
bool is_placeholder(std::string_view text);

// Swaps placeholders in `head`, which is the rebuilt form of `request`. Returns the names of the secrets it
// used. The caller must send the result only over TLS that was verified for the request's host.
std::vector<std::string> add_credentials(std::span<const Credential> credentials, const Request& request,
                                         http::Head& head);

}  // namespace airlock::policy
