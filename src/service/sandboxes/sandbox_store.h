// All that is stored about sandboxes: their records, their idempotency keys, their events and their audit
// logs.
#pragma once

#include "service/cluster/hosts.h"
#include "service/events/audit_logs.h"
#include "service/events/events.h"
#include "service/volumes/volume_store.h"

namespace airlock::service {

// What an event says of a sandbox, beside its id, name and labels.
struct SandboxEvent {
  std::string change;  // Such as "paused".
  Cause cause;
};

EventRecord event_of(const SandboxRecord& sandbox, const SandboxEvent& event);

// The records that it is given must not change until its calls have returned.
class SandboxStore {
 public:
  SandboxStore(store::Catalog& catalog, Events& events, AuditLogs& audit, Hosts& hosts, VolumeStore& volumes)
      : catalog_(catalog), events_(events), audit_(audit), hosts_(hosts), volumes_(volumes) {}

  AuditLogs& audit() { return audit_; }
  Hosts& hosts() { return hosts_; }
  VolumeStore& volumes() { return volumes_; }

  // Throws name_taken, idempotency_conflict, volume_in_use or quota_exceeded, having stored nothing.
  Task<> create(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request);
  // Raises the record's revision.
  Task<> update(SandboxRecord& sandbox, std::optional<SandboxEvent> event = {},
                store::QuotaCheck check = store::QuotaCheck::skip);
  Task<> remove(const SandboxRecord& sandbox, store::Catalog::RequestKey key,
                std::optional<SandboxEvent> event, std::optional<UsageReading> last_reading);
  // For an event that comes with no change to the record.
  Task<> announce(const SandboxRecord& sandbox, SandboxEvent event);

  // Makes a call of the catalog that has no event, off the event loop.
  template <class Method, class... Arguments>
  auto query(Method method, Arguments... arguments) {
    return offload_query(std::bind_front(method, &catalog_, std::move(arguments)...));
  }
  // The name and labels of a sandbox, also of one that has been removed. This blocks.
  LogOwner owner_of_log(const std::string& project, const std::string& id);

 private:
  Task<> commit(const SandboxRecord& sandbox, std::optional<SandboxEvent> event,
                std::function<void(const std::optional<EventRecord>&)> transaction);

  store::Catalog& catalog_;
  Events& events_;
  AuditLogs& audit_;
  Hosts& hosts_;
  VolumeStore& volumes_;
};

}  // namespace airlock::service
