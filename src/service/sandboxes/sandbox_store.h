// All that is stored about sandboxes: their records, their idempotency keys, their events and their audit
// logs.
#pragma once

#include "service/events/audit_logs.h"
#include "service/events/events.h"

namespace airlock::service {

// What an event says of a sandbox, beside its id, name and labels.
struct SandboxEvent {
  std::string change;  // Such as "paused".
  Cause cause;
};

// The records that it is given must not change until its calls have returned.
class SandboxStore {
 public:
  SandboxStore(store::Catalog& catalog, Events& events, AuditLogs& audit)
      : catalog_(catalog), events_(events), audit_(audit) {}

  AuditLogs& audit() { return audit_; }

  // Throws name_taken or idempotency_conflict, having stored nothing.
  Task<> create(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request);
  // Raises the record's revision.
  Task<> update(SandboxRecord& sandbox, std::optional<SandboxEvent> event = {});
  Task<> remove(const SandboxRecord& sandbox, store::Catalog::RequestKey key,
                std::optional<SandboxEvent> event);
  // For an event that comes with no change to the record.
  Task<> announce(const SandboxRecord& sandbox, SandboxEvent event);

  Task<std::vector<SandboxRecord>> all();
  Task<std::optional<std::string>> find_id(std::string project, std::string id_or_name);
  Task<std::vector<store::SandboxPosition>> list(std::string project, int64_t after, size_t limit);

  Task<std::optional<RequestRecord>> find_request(std::string project, std::string key);
  // Returns the request that has this key: an earlier one, or else this one.
  Task<RequestRecord> claim_request(RequestRecord request);

 private:
  Task<> commit(const SandboxRecord& sandbox, std::optional<SandboxEvent> event,
                std::function<void(const std::optional<EventRecord>&)> transaction);

  store::Catalog& catalog_;
  Events& events_;
  AuditLogs& audit_;
};

}  // namespace airlock::service
