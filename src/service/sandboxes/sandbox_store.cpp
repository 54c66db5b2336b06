#include "service/sandboxes/sandbox_store.h"

namespace airlock::service {
namespace {

EventRecord event_of(const SandboxRecord& sandbox, const SandboxEvent& event) {
  return {sandbox.project, "sandbox." + event.change, sandbox.id, sandbox.name, sandbox.labels, event.cause};
}

}  // namespace

Task<> SandboxStore::commit(const SandboxRecord& sandbox, std::optional<SandboxEvent> event,
                            std::function<void(const std::optional<EventRecord>&)> transaction) {
  if (event) return events_.commit(event_of(sandbox, *event), std::move(transaction));
  return offload_query(std::bind_front(std::move(transaction), std::nullopt));
}

Task<> SandboxStore::create(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request) {
  co_await offload_query([&] { catalog_.create_sandbox(sandbox, request); });
}

Task<> SandboxStore::update(SandboxRecord& sandbox, std::optional<SandboxEvent> event) {
  co_await commit(sandbox, event, [&](const auto& numbered) { catalog_.update(sandbox, numbered); });
}

Task<> SandboxStore::remove(const SandboxRecord& sandbox, store::Catalog::RequestKey key,
                            std::optional<SandboxEvent> event) {
  co_await commit(sandbox, event, [&](const auto& numbered) {
    catalog_.remove_sandbox(sandbox.project, sandbox.id, key, numbered);
  });
}

Task<> SandboxStore::announce(const SandboxRecord& sandbox, SandboxEvent event) {
  return events_.add(event_of(sandbox, event));
}

Task<std::vector<SandboxRecord>> SandboxStore::all() {
  return offload_query([this] { return catalog_.all_sandboxes(); });
}

Task<std::optional<std::string>> SandboxStore::find_id(std::string project, std::string id_or_name) {
  co_return co_await offload_query([&] { return catalog_.find_sandbox_id(project, id_or_name); });
}

Task<std::vector<store::SandboxPosition>> SandboxStore::list(std::string project, int64_t after,
                                                             size_t limit) {
  co_return co_await offload_query([&] { return catalog_.list_sandboxes(project, after, limit); });
}

Task<std::optional<RequestRecord>> SandboxStore::find_request(std::string project, std::string key) {
  co_return co_await offload_query([&] { return catalog_.find_request(project, key); });
}

Task<RequestRecord> SandboxStore::claim_request(RequestRecord request) {
  co_return co_await offload_query([&] { return catalog_.claim_request(request); });
}

}  // namespace airlock::service
