// Who asked for something, and what they may do.
#pragma once

#include "model/audit_record.h"
#include "model/project.h"

namespace airlock {

inline constexpr const char* kOperatorName = "operator";

inline constexpr const char* kSessionCredentialPrefix = "session:";

// The daemon itself, for what nobody asked for.
inline constexpr const char* kHostName = "host";

struct Actor {
  std::string project;
  std::string name;  // "operator", "operator:console", "key:ID" or "user:NAME".
  Role role = Role::read;
  bool is_approver = false;  // It has been given that right, whatever its role.

  bool is_forwarded = false;  // Another host of the cluster has passed the call on.
  std::string session;        // Its id, if the caller is a browser that has signed in.

  // Whoever can open a Unix socket, or has an operator's key.
  bool is_operator() const { return role == Role::operator_; }
  // Whoever has opened this daemon's own Unix socket. Nobody else may touch this host's files and commands.
  bool is_on_host() const { return name == kOperatorName && !is_forwarded; }
  bool can_approve() const { return is_approver || role >= Role::admin; }
  // What has to stay valid for the caller to keep its access: "session:ID", or else its name.
  std::string credential() const { return session.empty() ? name : kSessionCredentialPrefix + session; }
  // Throws `forbidden`. `action` follows "may".
  void require(Role least, std::string_view action) const;
  void require_on_host(std::string_view action) const;
  AuditRecord audit_record(AuditKind kind, std::string action, json::value detail) const;
};

}  // namespace airlock
