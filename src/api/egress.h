// What may leave a sandbox: policies, secrets and approvals.
#pragma once

#include "api/common.h"
#include "policy/protocols/git_pack.h"
#include "policy/spec.h"

namespace airlock::api {

BOOST_DEFINE_FIXED_ENUM_CLASS(PolicyFormat, uint8_t, json, toml)

struct PolicyQuery {
  PolicyFormat format = PolicyFormat::json;  // With `toml`, the reply is a policy file.
};
BOOST_DESCRIBE_STRUCT(PolicyQuery, (), (format))

struct PolicyFileQuery {
  std::string name = "policy";  // What to call the file in an error.
};
BOOST_DESCRIBE_STRUCT(PolicyFileQuery, (), (name))

struct SavedPolicy {
  std::string name;
  Time updated_at;
  policy::Spec policy;
};
BOOST_DESCRIBE_STRUCT(SavedPolicy, (), (name, updated_at, policy))

// {"required": ["url"]}
struct ExplainPolicy {
  // It can also be `GIT-FETCH`, `GIT-PUSH` or `GIT-DELETE`. The URL is then a repository's, with `#REF`.
  std::string method = "GET";
  std::string url;  // Its scheme can also be `wss`, `tls` or `tcp`.
};
BOOST_DESCRIBE_STRUCT(ExplainPolicy, (), (method, url))

struct Explanation {
  policy::Decision verdict = policy::Decision::deny;
  // `tls` and `tcp` are tunnels, whose content is not judged.
  policy::Protocol protocol = policy::Protocol::http;
  std::string rule;
  std::string reason;
  Strings secrets;  // The secrets whose placeholders would be swapped.
  // For a refusal: the narrowest rule that would lift it if it were added to `allow`. Null under a deny
  // rule or a ceiling, and if no rule can name just this path, as with a `*` in it.
  std::optional<Name<policy::Rule>> narrowest_rule;
};
BOOST_DESCRIBE_STRUCT(Explanation, (), (verdict, protocol, rule, reason, secrets, narrowest_rule))

struct SuggestedPolicy {
  policy::Spec policy;
  std::string toml;  // The same as a policy file, with remarks for whoever reviews it.
};
BOOST_DESCRIBE_STRUCT(SuggestedPolicy, (), (policy, toml))

struct SetSecret {
  // For every kind but `token`, this is the text of a JSON object. {"minLength": 1, "writeOnly": true}
  std::string value;
  // Where the secret may go, which a new secret needs. With `rules`, the call replaces all of the secret's
  // settings. Without, what is absent stays as it is. {"minItems": 1}
  std::optional<policy::Rules> rules;
  std::optional<Strings> headers;  // More headers that may carry the secret.
  std::optional<Strings> query;    // Query parameters that may carry the secret.
  // A header to add to requests that lack it, such as `Authorization: Bearer {}`.
  std::optional<std::string> inject;
  std::optional<bool> allow_other_credentials;  // Let the secret's hosts be sent other credentials too.
  // In place of `value`, and only for the operator: a file on the host, which is read again when it changes.
  std::optional<std::string> file;
  // In place of `value`, and only for the operator: a program and its arguments, which prints the value.
  Strings command;
  // How long each value from `command` is good for. AWS keys can state that themselves. {"minimum": 1000}
  std::optional<int64_t> ttl_ms;
  // A new secret is a `token` by default, and one that exists keeps its kind.
  // {"enum": ["token", "aws", "oauth", "github-app", "gcp", "postgres", null]}
  std::optional<std::string> kind;
};
BOOST_DESCRIBE_STRUCT(SetSecret, (),
                      (value, rules, headers, query, inject, allow_other_credentials, file, command, ttl_ms,
                       kind))

BOOST_DEFINE_FIXED_ENUM_CLASS(SecretSourceKind, uint8_t, value, file, command)

struct Secret : policy::Slots {
  std::string name;
  RuleNames rules;
  Name<SecretSourceKind> source;
  Time updated_at;
  std::optional<Time> expires_at;
  std::string kind;                    // {"enum": ["token", "aws", "oauth", "github-app", "gcp", "postgres"]}
  std::optional<std::string> problem;  // Why its token could not be renewed, and what to do about that.
};
BOOST_DESCRIBE_STRUCT(Secret, (policy::Slots), (name, rules, source, updated_at, expires_at, kind, problem))

struct ApprovalQuery {
  std::optional<std::string> sandbox;  // List only the requests of the sandbox with this id or name.
  bool follow = false;                 // Answer with a stream, which begins with all that are waiting.
};
BOOST_DESCRIBE_STRUCT(ApprovalQuery, (), (sandbox, follow))

struct Approval {
  std::string id;
  std::string sandbox;
  Time asked_at;
  Time expires_at;
  std::string rule;
  std::string method;  // Empty for a tunnel.
  std::string url;
  Strings headers;             // They have placeholders in place of secrets.
  Strings secrets;             // The names of the secrets that would be added.
  std::string body;            // Up to 16 KiB, with what is not printable escaped.
  bool body_complete = false;  // False if more follows than is shown.
  // For a git push, in place of its body: every ref that it would change.
  std::vector<policy::RefUpdate> refs;
  // Up to 20 of the commits that the push brings, starting with the refs' new ids.
  std::vector<policy::PushedCommit> commits;
};
BOOST_DESCRIBE_STRUCT(Approval, (),
                      (id, sandbox, asked_at, expires_at, rule, method, url, headers, secrets, body,
                       body_complete, refs, commits))

BOOST_DEFINE_FIXED_ENUM_CLASS(ApprovalEventType, uint8_t, waiting, ended)

struct ApprovalEvent {
  Name<ApprovalEventType> type;
  IfPresent<Approval> approval;  // The request that is waiting.
  IfPresent<std::string> id;     // The id of the request that has ended.
};
BOOST_DESCRIBE_STRUCT(ApprovalEvent, (), (type, approval, id))

struct ApproveRequest {
  bool always = false;  // Also allow the same method and path, or the same refs, from now on.
  // With `always`: a rule to allow in place of the method and path. It must match the request.
  std::optional<policy::Rule> rule;
};
BOOST_DESCRIBE_STRUCT(ApproveRequest, (), (always, rule))

struct DenyRequest {
  std::string reason;  // One line, which the guest is told. {"maxLength": 500}
};
BOOST_DESCRIBE_STRUCT(DenyRequest, (), (reason))

}  // namespace airlock::api
