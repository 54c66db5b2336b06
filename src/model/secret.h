// A stored secret. docs/formats.md has the rules for stored records.
#pragma once

#include "base/json.h"
#include "policy/spec.h"

namespace airlock {

// A value that the vault has encrypted.
struct Sealed {
  std::string key_id;
  std::string ciphertext;  // Base64 of the nonce, then the encrypted value.
};
BOOST_DESCRIBE_STRUCT(Sealed, (), (key_id, ciphertext))

// Where the daemon reads a secret's value: a file, or else a command.
struct SecretSource {
  std::string id;  // New each time that the secret is set.
  std::optional<std::string> file;
  std::vector<std::string> command;
  int64_t ttl_ms = 0;               // Of each value from the command.
  std::optional<std::string> host;  // In a cluster, the one host that has the file or runs the command.
};
BOOST_DESCRIBE_STRUCT(SecretSource, (), (id, file, command, ttl_ms, host))

// The state of a secret whose tokens the daemon mints.
struct TokenRenewal {
  Sealed token;
  std::optional<int64_t> due_at;  // Empty once its user has to log in again.
  // While a daemon is renewing it: that daemon's host, which is empty on a single host, and when it began.
  std::optional<std::string> claimed_by;
  int64_t claimed_at = 0;
  int failures = 0;     // In a row.
  std::string problem;  // Why the latest renewal has failed, if it has.
};
BOOST_DESCRIBE_STRUCT(TokenRenewal, (), (token, due_at, claimed_by, claimed_at, failures, problem))

struct SecretRecord {
  std::string project;
  std::string name;
  policy::Rules rules;  // With none, only a header rule can use it.
  policy::Slots slots;
  Sealed value;
  int64_t updated_at = 0;
  std::optional<SecretSource> source;
  std::optional<int64_t> expires_at;
  StringMap labels;
  int64_t created_at = 0;
  int64_t version = 0;  // Rises each time that it is set.
  policy::SecretKind kind = policy::SecretKind::token;
  std::optional<TokenRenewal> renewal;
  // A keyed digest of the refresh token that its user gave, which may be spent by now.
  std::string given_login;
};
BOOST_DESCRIBE_STRUCT(SecretRecord, (),
                      (project, name, rules, slots, value, updated_at, source, expires_at, labels, created_at,
                       version, kind, renewal, given_login))

}  // namespace airlock
