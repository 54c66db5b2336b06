// One line of an audit log. Each kind fills the fields that concern it.
#pragma once

#include "base/json.h"

namespace airlock {

// A gateway may report the first three. The shim adds `overflow`, and the daemon the rest.
BOOST_DEFINE_FIXED_ENUM_CLASS(AuditKind, uint8_t, dns, connection, request, overflow, command, policy, secret,
                              approval, sandbox, template_, project, key, file, port, snapshot, host)
BOOST_DEFINE_FIXED_ENUM_CLASS(AuditVerdict, uint8_t, denied, allowed, failed)

struct AuditRecord {
  std::string time;  // The writer's, not the gateway's.
  AuditKind kind = AuditKind::request;
  AuditVerdict verdict = AuditVerdict::denied;
  bool forwarded = false;  // Whether any of it left, also if it was then cut.
  std::string host;
  uint16_t port = 0;
  bool tls = false;
  std::string protocol;  // "http/1.1" or "h2", or for a tunnel "tls" or "tcp".
  std::string method;    // For DNS, the record type.
  std::string path;      // Never the query.
  std::string rule;
  std::vector<std::string> secrets;  // Their names.
  int status = 0;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  int64_t duration_ms = 0;
  std::string reason;
  std::string approval;  // The id of the question that it waited for.
  std::string actor;
  std::string action;
  json::value detail;
  uint64_t count = 1;  // More if it stands for repeats that were counted instead of listed.
};
BOOST_DESCRIBE_STRUCT(AuditRecord, (),
                      (time, kind, verdict, forwarded, host, port, tls, protocol, method, path, rule, secrets,
                       status, bytes_sent, bytes_received, duration_ms, reason, approval, actor, action,
                       detail, count))

}  // namespace airlock
