// Placeholders, and their swap for real values on the way out.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "policy/credentials/kinds.h"
#include "policy/credentials/masks.h"
#include "policy/policy.h"

namespace airlock::policy {

// Where a placeholder counts as a credential, beside Authorization and the usual API-key headers.
struct Slots {
  std::vector<std::string> headers;  // More headers that may carry the secret.
  std::vector<std::string> query;    // Query parameters that may carry the secret.
  // A header to add to requests that lack it, such as `Authorization: Bearer {}`.
  std::optional<std::string> inject;
  bool allow_other_credentials = false;  // Whether the secret's hosts may be sent other credentials too.

  bool operator==(const Slots&) const = default;
  // Throws invalid_request for a name that cannot carry a credential.
  void validate() const;
};
BOOST_DESCRIBE_STRUCT(Slots, (), (headers, query, inject, allow_other_credentials))

struct SetHeader {
  std::string name;
  std::string value;
};
BOOST_DESCRIBE_STRUCT(SetHeader, (), (name, value))

// Each of these four says what a credential's value is, and has what else a gateway needs to use it.

struct StaticToken {
  static constexpr std::string_view kName = "token";
};
BOOST_DESCRIBE_STRUCT(StaticToken, (), ())

// A short-lived token that the daemon renews.
struct MintedToken {
  static constexpr std::string_view kName = "minted";
  SecretKind kind = SecretKind::oauth;
  std::string token_url;  // The gateway answers the guest's own calls to it.
  // These two are for a Google service account.
  std::string account;
  std::string project;
  std::string problem;  // Why the latest renewal has failed, if it has.
};
BOOST_DESCRIBE_STRUCT(MintedToken, (), (kind, token_url, account, project, problem))

// A secret access key, which signs requests and is never sent.
struct AwsSecretKey {
  static constexpr std::string_view kName = "aws";
  std::string access_key_id;
  std::string session_token;
};
BOOST_DESCRIBE_STRUCT(AwsSecretKey, (), (access_key_id, session_token))

struct PostgresPassword {
  static constexpr std::string_view kName = "postgres";
  std::string user;
  std::string database;
  std::string ca_certificate;
};
BOOST_DESCRIBE_STRUCT(PostgresPassword, (), (user, database, ca_certificate))

using CredentialKind = std::variant<StaticToken, MintedToken, AwsSecretKey, PostgresPassword>;

// One secret, as one sandbox may use it.
struct Credential {
  std::string name;
  std::string placeholder;
  std::string value;
  Rules rules;
  Slots slots;
  std::optional<int64_t> expires_at;
  // If there is one, it is set on each request, and no placeholder is swapped. It may hold no secret at all,
  // and then the name is empty.
  std::optional<SetHeader> sets;
  // Encrypts the cookies and tokens that this secret earns. A sandbox's forks have the same key.
  std::string sealing_key;
  // Whether this is such a cookie or token. Only the gateway makes these.
  bool is_earned = false;
  CredentialKind kind;
  // What spellings_of() gives, if its holder has worked that out already. Whoever changes the value must drop
  // it.
  std::shared_ptr<const std::vector<Mask>> spellings;

  // Whether the value itself takes the placeholder's place in a request.
  bool is_token() const {
    return std::holds_alternative<StaticToken>(kind) || std::holds_alternative<MintedToken>(kind);
  }
};
BOOST_DESCRIBE_STRUCT(Credential, (),
                      (name, placeholder, value, rules, slots, expires_at, sets, sealing_key, kind))

// Whether APIs commonly take their keys in this header.
bool is_usual_slot(std::string_view header);

// Keeps the value's prefix if that is a well-known one, since SDKs check for it, and nothing else of the
// value.
std::string make_placeholder(std::string_view value, std::string_view randomness);
bool is_placeholder(std::string_view text);

// The "user:password" in the value of an Authorization header, if its scheme is Basic.
std::optional<std::string> basic_pair(std::string_view value);

struct Additions {
  std::vector<std::string> names;  // Of the secrets that were added.
  std::vector<Mask> masks;         // For the reply. They cover every secret of that host.
};

std::vector<Mask> spellings_of(const Credential& credential);
// For each secret of the request's host, also if it carries none: an origin may show what it has kept.
void add_masks(std::vector<Mask>& masks, std::span<const Credential> credentials, const Request& request);

bool is_for_host(const Credential& credential, const Request& request);
// Whether the request may carry it.
bool applies_to(const Credential& credential, const Request& request);

// Throws `forbidden`, and says what to do about it.
void require_unexpired(const Credential& credential, int64_t now);

[[noreturn]] void refuse_other_credential(std::string_view where, const Credential& bound);
// Throws `forbidden` if the host has a secret bound, and one of its slots holds some other credential.
void refuse_other_credentials(std::span<const Credential> credentials, const Request& request,
                              const http::Head& head);

// Swaps placeholders in `head`, which is the rebuilt form of `request`. The caller must send the result only
// over TLS that was verified for the request's host. Throws `forbidden` if a secret has expired by `now`.
Additions add_credentials(std::span<const Credential> credentials, const Request& request, http::Head& head,
                          int64_t now);

}  // namespace airlock::policy
