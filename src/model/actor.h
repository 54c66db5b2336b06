// Who asked for something, and what they may do.
#pragma once

#include "model/audit_record.h"
#include "model/project.h"

namespace airlock {

inline constexpr const char* kOperatorName = "operator";

// The daemon itself, for what nobody asked for.
inline constexpr const char* kHostName = "host";

struct Actor {
  std::string project;
  std::string name;  // "operator", or "key:ID".
  Role role = Role::read;
  bool is_approver = false;  // It has been given that right, whatever its role.

  // Whoever can open the Unix socket. Only the operator may touch the host itself.
  bool is_operator() const { return role == Role::operator_; }
  bool can_approve() const { return is_approver || role >= Role::admin; }
  // Throws `forbidden`. `action` follows "may".
  void require(Role least, std::string_view action) const;
  AuditRecord audit_record(AuditKind kind, std::string action, json::value detail) const;
};

}  // namespace airlock
