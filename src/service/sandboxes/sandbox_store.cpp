#include "service/sandboxes/sandbox_store.h"

namespace airlock::service {

EventRecord event_of(const SandboxRecord& sandbox, const SandboxEvent& event) {
  return {sandbox.project, "sandbox." + event.change, sandbox.id, sandbox.name, sandbox.labels, event.cause};
}

Task<> SandboxStore::commit(const SandboxRecord& sandbox, std::optional<SandboxEvent> event,
                            std::function<void(const std::optional<EventRecord>&)> transaction) {
  if (event) return events_.commit(event_of(sandbox, *event), std::move(transaction));
  return offload_query(std::bind_front(std::move(transaction), std::nullopt));
}

Task<> SandboxStore::create(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request) {
  co_await offload_query([&] { catalog_.create_sandbox(sandbox, request); });
  if (!sandbox.volumes.empty()) co_await volumes_.recount(sandbox.project);
}

Task<> SandboxStore::update(SandboxRecord& sandbox, std::optional<SandboxEvent> event,
                            store::QuotaCheck check) {
  co_await commit(sandbox, event, [&](const auto& numbered) { catalog_.update(sandbox, numbered, check); });
}

Task<> SandboxStore::remove(const SandboxRecord& sandbox, store::Catalog::RequestKey key,
                            std::optional<SandboxEvent> event, std::optional<UsageReading> last_reading) {
  co_await commit(sandbox, event, [&](const auto& numbered) {
    catalog_.remove_sandbox(sandbox, key, numbered, last_reading);
  });
  if (!sandbox.volumes.empty()) co_await volumes_.recount(sandbox.project);
}

Task<> SandboxStore::announce(const SandboxRecord& sandbox, SandboxEvent event) {
  return events_.add(event_of(sandbox, event));
}

LogOwner SandboxStore::owner_of_log(const std::string& project, const std::string& id) {
  const auto sandbox = catalog_.find_sandbox(id);
  return sandbox ? LogOwner{sandbox->name, sandbox->labels} : audit_.removed_owner(project, id);
}

}  // namespace airlock::service
