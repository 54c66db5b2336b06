#include "model/actor.h"

namespace airlock {
namespace {

constexpr size_t kMaxDetailBytes = 65536;

}  // namespace

void Actor::require(Role least, std::string_view action) const {
  if (role >= least) return;
  if (least == Role::operator_)
    fail(Code::forbidden,
         "only the operator may {}, through the daemon's Unix socket or with an operator's key", action);
  fail(Code::forbidden, "only a key with the role '{}' may {}, and this one has '{}'", name_of(least), action,
       name_of(role));
}

void Actor::require_on_host(std::string_view action) const {
  if (!is_on_host())
    fail(Code::forbidden, "only the operator may {}, through the daemon's Unix socket", action);
}

AuditRecord Actor::audit_record(AuditKind kind, std::string action, json::value detail) const {
  if (const std::string text = to_text(detail); text.size() > kMaxDetailBytes)
    detail = json::object{{"truncated", text.substr(0, kMaxDetailBytes)}};
  return {.kind = kind,
          .verdict = AuditVerdict::allowed,
          .actor = name,
          .action = std::move(action),
          .detail = std::move(detail)};
}

}  // namespace airlock
