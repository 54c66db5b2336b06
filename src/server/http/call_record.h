// The audit record of an API call that changes something or takes data out. It is written before the reply
// begins, so no data leaves unrecorded. Calls whose work writes a record of its own, such as a create, do not
// use this.
#pragma once

#include "service/events/audit_logs.h"

namespace airlock::server {

// How a route appears in the audit log.
struct Audited {
  AuditKind kind;
  std::string action;
  // For calls that come in floods, such as keystrokes: the same call is recorded at most once a minute.
  bool folds_repeats = false;
};

inline constexpr bool kFoldsRepeats = true;

class CallRecord {
 public:
  void expect(service::AuditLogs& audit, Audited audited) {
    audit_ = &audit;
    audited_ = std::move(audited);
  }

  bool is_expected() const { return audited_.has_value(); }
  // For a call that goes on to another file, which gets a record of its own.
  void expect_another() { is_written_ = false; }
  // A call that was recorded before its work gets a second record only if it then fails. One that has failed
  // is recorded only if it got as far as a sandbox, since it may have changed something there. `arguments`
  // are those of its path and its query.
  Task<> write(const Actor& caller, const StringMap& arguments, const std::optional<Error>& error);

  // The sandboxes whose logs get it, with an empty id for the project's own. With none, only the project's
  // does.
  std::vector<std::string> logs;
  json::object detail;

 private:
  service::AuditLogs* audit_ = nullptr;
  std::optional<Audited> audited_;
  bool is_written_ = false;
};

}  // namespace airlock::server
