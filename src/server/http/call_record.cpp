#include "server/http/call_record.h"

#include "server/http/errors.h"

namespace airlock::server {

Task<> CallRecord::write(const Actor& caller, const StringMap& arguments, const std::optional<Error>& error) {
  if (is_written_ && !error) co_return;
  is_written_ = true;
  // If the record cannot be written, the reply that says so must not try again.
  const auto audited = std::exchange(audited_, std::nullopt);
  if (!audited || (error && logs.empty())) co_return;
  // Only these, since others hold tokens and signatures.
  for (const char* name :
       {"path", "user", "username", "mode", "owner", "command", "port", "snapshot", "template", "build"}) {
    if (arguments.contains(name)) detail.emplace(name, arguments.at(name));
  }
  AuditRecord record = caller.audit_record(audited->kind, audited->action, detail);
  if (error) {
    record.verdict = error->code() == Code::forbidden ? AuditVerdict::denied : AuditVerdict::failed;
    record.reason = printable(std::string_view(error->what()).substr(0, 1024));
  }
  if (logs.empty()) logs = {""};
  // A call that waits for room on another host is passed to this one again and again.
  const bool folds_repeats =
      audited->folds_repeats || (error && retry_hint_of(error->code()) && arguments.contains("wait_ms"));
  if (!folds_repeats || audit_->is_first_lately(logs.front() + encode(record)))
    co_await shield(audit_->append(caller.project, logs, std::move(record)));
  if (!error) audited_ = audited;
}

}  // namespace airlock::server
