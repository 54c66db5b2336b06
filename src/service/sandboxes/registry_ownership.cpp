// The part of Registry that concerns a cluster: claiming sandboxes, and letting go of them.
#include "service/sandboxes/registry.h"

namespace airlock::service {
namespace {

constexpr Duration kReleaseDelay = 1s;

}  // namespace

Task<SandboxHandle> Registry::add_elsewhere(Actor actor, SandboxRecord record) {
  const Cause cause = Cause::request_of(actor);
  co_await store_.create(record, {});
  co_await store_.query(&store::Catalog::set_due_time, record.id, due_time_of(record, now_ms()));
  co_await store_.announce(record, {"created", cause});
  co_await record_create(actor, record);
  if (const auto error = co_await attempt(store_.hosts().wake_elsewhere(record.id, cause))) {
    if (const auto unwanted = co_await claim(record.id))
      co_await unwanted->life().remove({CauseKind::incident, "it could not be started"});
    throw Error(*error);
  }
  co_return co_await find(record.project, record.id);
}

// Its only copy is on another host, which has come back and will claim it.
bool Registry::waits_for_its_host(const SandboxRecord& sandbox) const {
  const Hosts& hosts = store_.hosts();
  return !sandbox.is_in_bucket && sandbox.last_host != hosts.own_id() && hosts.is_live(sandbox.last_host);
}

Task<> Registry::claim_when_due(std::string id) {
  const auto record = co_await store_.query(&store::Catalog::find_sandbox, id);
  if (record && !waits_for_its_host(*record)) co_await claim(id);
}

void Registry::restart_timers() {
  renew_leases();
  for (const auto& [id, sandbox] : sandboxes_) sandbox->keep_awake();
}

// It never returns: the sandbox's supervisor ends when the sandbox has left.
Task<> Registry::release_when_unused(const SandboxHandle& sandbox) {
  Lifecycle& life = sandbox->life();
  const auto is_wanted = [&] {
    const auto due = next_due(life.record(), 0ms, now_ms());
    const bool has_timer = !sandbox->can_be_unloaded() || (due && due->in < kLoadAhead);
    return (has_timer && !waits_for_its_host(life.record())) || sandbox.use_count() > kOwnHandles;
  };
  for (;;) {
    while (!life.can_leave()) co_await life.wait_for_change(life.revision());
    co_await sleep_for(kReleaseDelay);
    co_await try_to("release " + life.record().id, life.release(is_wanted));
  }
}

Task<> Registry::wait_until_unloaded(const std::string& id) {
  while (sandboxes_.contains(id) && sandboxes_.at(id)->life().has_left()) co_await one_unloaded_.wait();
}

// Nothing can be claimed under the lock, so a row that is not this host's cannot become so meanwhile.
Task<> Registry::drop_unless_own(const std::string& id) {
  const SandboxHandle sandbox = find_loaded(id);
  if (!sandbox) co_return;
  const bool was_stored = sandbox->record().state != SandboxState::creating;
  const auto status = co_await store_.query(&store::Catalog::find_status, std::nullopt, id);
  const bool is_taken = status ? status->host != sandbox->record().host
                               : was_stored && sandbox->record().state != SandboxState::removing;
  if (is_taken) co_await sandbox->life().surrender();
}

Task<> Registry::drop_if_taken(std::string id) {
  const auto lock = co_await load_mutexes_.lock(id);
  co_await drop_unless_own(id);
}

Task<SandboxHandle> Registry::claim(std::string id) {
  const auto lock = co_await load_mutexes_.lock(id);
  co_await drop_unless_own(id);
  co_await wait_until_unloaded(id);
  if (sandboxes_.contains(id)) co_return find_loaded(id);
  const std::string host = store_.hosts().own_id().value();
  auto record = co_await store_.query(&store::Catalog::claim_sandbox, id, host);
  if (!record || record->host != host) co_return nullptr;
  const SandboxHandle sandbox = load(*record);
  // As when a removal has failed halfway, while the database was away.
  if (!is_at_rest(record->state)) co_await sandbox->life().recover();
  co_return sandbox;
}

// Returns whether the sandbox has to be loaded.
Task<bool> Registry::tidy_up_folder(const std::string& id) {
  const auto lock = co_await load_mutexes_.lock(id);
  if (sandboxes_.contains(id)) co_return false;
  const auto host = store_.hosts().own_id();
  const auto record = co_await store_.query(&store::Catalog::find_sandbox, id);
  if (record && record->host == host) co_return true;

  // This host may have the only copy of a sandbox that it has lost. Its user can still boot or wake that.
  const bool is_only_copy = record && record->last_host == host && !record->is_in_bucket;
  const Path folder = node_.layout().sandboxes() / id;
  co_await node_.shims().clear_subfolders(folder, is_only_copy ? record->folder : "");
  if (!is_only_copy) co_await offload_bulk([&] { remove_tree(folder); });
  if (const auto shim = is_only_copy ? co_await node_.shims().find(folder / record->folder) : nullptr)
    co_await shim->stop();
  co_return is_only_copy;
}

Task<> Registry::tidy_up() {
  auto ids = co_await store_.query(&store::Catalog::sandbox_ids_of, store_.hosts().own_id().value());
  for (const Path& folder : co_await offload(
           [&] { return std::vector<Path>(fs::directory_iterator(node_.layout().sandboxes()), {}); }))
    ids.push_back(folder.filename());
  for (const auto& id : ids) {
    if (!sandboxes_.contains(id) && co_await tidy_up_folder(id)) co_await claim(id);
    co_await try_to("finish removing " + id, finish_removal(id));
  }
}

}  // namespace airlock::service
