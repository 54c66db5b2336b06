// One line of an audit log. Each kind fills the fields that concern it. Their comments go into openapi.json.
#pragma once

#include "base/json.h"
#include "policy/protocols/git.h"
#include "policy/protocols/token_count.h"

namespace airlock {

// A gateway may report the first three. The shim adds `overflow`, and the daemon the rest.
BOOST_DEFINE_FIXED_ENUM_CLASS(AuditKind, uint8_t, dns, connection, request, overflow, command, policy, secret,
                              approval, sandbox, template_, project, key, file, port, snapshot, host, volume,
                              webhook, session)
BOOST_DEFINE_FIXED_ENUM_CLASS(AuditVerdict, uint8_t, denied, allowed, failed)

struct AuditRecord {
  std::string time;  // When the record was written. {"format": "date-time"}
  AuditKind kind = AuditKind::request;
  AuditVerdict verdict = AuditVerdict::denied;
  bool forwarded = false;  // Whether any of a request or a tunnel left, even if it was then cut.
  std::string host;
  uint16_t port = 0;
  bool tls = false;
  std::string protocol;              // `http/1.1` or `h2`, for a tunnel `tls` or `tcp`, or `postgres`.
  std::string method;                // For DNS, the record type.
  std::string path;                  // Without the query.
  std::string rule;                  // The rule that decided.
  std::vector<std::string> secrets;  // The names of the secrets that were added.
  int status = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  int64_t duration_ms = 0;
  std::string reason;
  std::string approval;  // The id of the approval that was waited for, or that was answered.
  // `operator`, `operator:console`, `key:ID`, `user:NAME`, `e2b-token`, `visitor`, `guest` for an exit,
  // `host` for the daemon itself, or `source` for a secret that was renewed.
  std::string actor;
  std::string action;
  // What the call acted on, such as a command, a policy, a path or a port. {"type": ["object", "null"]}
  json::value detail;
  IfPresent<std::vector<policy::RefUpdate>> refs;  // The first 20 refs of a push.
  IfPresent<std::string> model;                    // Of a call to a model's API.
  IfPresent<policy::TokenCount> tokens;            // What that call was charged.
  uint64_t count = 1;  // Above 1, the record stands for that many repeats. Release 0.1.0 wrote none.
};
BOOST_DESCRIBE_STRUCT(AuditRecord, (),
                      (time, kind, verdict, forwarded, host, port, tls, protocol, method, path, rule, secrets,
                       status, bytes_sent, bytes_received, duration_ms, reason, approval, actor, action,
                       detail, refs, model, tokens, count))

}  // namespace airlock
