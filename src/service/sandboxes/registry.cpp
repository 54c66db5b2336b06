#include "service/sandboxes/registry.h"

#include "api/volumes.h"

namespace airlock::service {
namespace {

constexpr size_t kRecoveriesAtOnce = 256;
constexpr size_t kSuspendsAtOnce = 8;
constexpr Duration kUnloadDelay = 1min;

bool matches(const Sandbox& sandbox, const SandboxFilter& filter) {
  return (!filter.state || sandbox.visible_state() == filter.state) &&
         has_labels(sandbox.record().labels, filter.labels);
}

// A shim that does not take this ends at its own SIGTERM, after a flush.
Task<> announce_suspend(std::shared_ptr<node::Guest> guest) {
  if (guest)
    co_await try_to("tell a shim of the coming suspend", guest->shim().call(wire::ExpectSuspend{}, {}, 2s));
}

Task<> suspend_or_flush(SandboxHandle sandbox, std::vector<std::string>& failures) {
  const auto error =
      co_await attempt(sandbox->life().suspend({CauseKind::shutdown, "the daemon is stopping"}));
  if (!error) co_await try_to("upload " + sandbox->record().id, sandbox->life().make_durable());
  if (!error || !sandbox->record().has_guest()) co_return;
  failures.push_back(fmt::format("{} ({})", sandbox->record().id, error->what()));
  // Its disk, at least, is then whole.
  if (const auto guest = sandbox->life().guest(); guest && guest->is_awake())
    co_await try_to("have " + sandbox->record().id + " write out its page cache",
                    with_timeout(20s, "the guest to flush", guest->agent().call(wire::Flush{})));
}

}  // namespace

SandboxHandle Registry::insert(const SandboxRecord& record, Quotas::Claim claim) {
  return sandboxes_[record.id] =
             std::make_shared<Sandbox>(node_, store_, gateway_settings_, record, std::move(claim));
}

Task<SandboxHandle> Registry::add(Actor actor, SandboxRecord record, Quotas::Claim claim,
                                  std::optional<RequestRecord> request, node::LaunchSpec launch_spec,
                                  std::unique_ptr<node::Guest> pooled) {
  record.host = store_.hosts().own_id();
  // Listed before its gateway is configured, so that a secret which changes meanwhile reaches it too.
  const SandboxHandle sandbox = insert(record, std::move(claim));
  // Also after a failure, so that what could not be cleared away can be removed later.
  const ScopeExit hand_over([&] { supervisors_.spawn(supervise(sandbox)); });
  const auto activity = sandbox->keep_awake();
  co_await sandbox->life().create(launch_spec, request, std::move(pooled), Cause::request_of(actor));
  co_await record_create(actor, record);
  co_return sandbox;
}

Task<> Registry::record_create(const Actor& actor, const SandboxRecord& record) {
  const json::object detail{{"id", record.id},
                            {"name", to_json(record.name)},
                            {"parent", to_json(record.parent)},
                            {"snapshot", to_json(record.snapshot)},
                            {"template", record.template_name},
                            {"labels", to_json(record.labels)},
                            {"volumes", to_json(api::views_of(record.volumes))}};
  co_await both(
      store_.audit().append(record.project, {""}, actor.audit_record(AuditKind::sandbox, "create", detail)),
      store_.audit().append(record.project, {record.id},
                            actor.audit_record(AuditKind::policy, "create", to_json(spec_of(record)))));
}

Task<> Registry::supervise(SandboxHandle sandbox) {
  Lifecycle& life = sandbox->life();
  TaskGroup duties(co_await this_executor);
  const auto keep = [&](std::string_view action, std::function<Task<>()> duty) {
    duties.spawn(keep_running(fmt::format("{} {}", action, life.record().id), std::move(duty)));
  };
  keep("expire", [&] { return sandbox->run_expiry_loop(); });
  keep("follow the approvals of", [&] { return approvals_.watch(sandbox); });
  keep("follow the health of", [&] { return life.watch_health(); });
  keep("record the usage of", [&] { return life.keep_usage_record(); });
  keep("record the exits in", [&] { return sandbox->exits().record_the_unwatched(); });
  keep("release the absent readers of", [&] { return sandbox->readers().release_the_absent(); });
  keep("release the departed readers of", [&] { return sandbox->readers().release_the_gone(); });
  keep("take the checkpoints of", [&] { return snapshots_.keep_checkpoints_of(life); });
  if (life.record().host) keep("upload", [&] { return life.keep_durable(); });
  if (life.record().is_temporary())
    keep("end the lease of", [&] { return sandbox->lease().enforce(*sandbox); });
  const bool was_removed =
      co_await race(duties.run_with(keep_running("watch " + life.record().id, [&] { return life.watch(); })),
                    life.record().host ? release_when_unused(sandbox) : unload_when_unused(sandbox));
  if (!was_removed) co_return;
  sandboxes_.erase(sandbox->record().id);
  one_unloaded_.notify_all();
  if (life.is_removed() && life.record().lifetime.checkpoint_every_ms > 0) snapshots_.wake_expiry_loop();
}

Task<> Registry::unload_when_unused(const SandboxHandle& sandbox) {
  Lifecycle& life = sandbox->life();
  const std::string id = life.record().id;
  for (;;) {
    while (life.record().state != SandboxState::suspended) co_await life.wait_for_change(life.revision());
    const uint64_t revision = life.revision();
    const auto is_unused = [&] {
      return life.revision() == revision && sandbox.use_count() == kOwnHandles && sandbox->can_be_unloaded();
    };
    co_await sleep_for(kUnloadDelay);
    const int64_t now = now_ms();
    const auto due = next_due(life.record(), 0ms, now);
    if (!is_unused() || (due && due->in < kLoadAhead)) continue;
    const auto due_at = due ? std::optional(now + due->in.count()) : std::nullopt;
    if (co_await try_to("store when " + id + " is due",
                        store_.query(&store::Catalog::set_due_time, id, due_at)) &&
        is_unused())
      break;
  }
  if (const auto& e2b = life.record().e2b; e2b && e2b->auto_resume) wake_tokens_[id] = e2b->access_token;
  life.detach_claim();
  sandboxes_.erase(id);
}

Task<> Registry::load_those_due() {
  for (;;) {
    co_await sleep_for(kUnloadDelay);
    if (!store_.hosts().is_caretaker()) continue;
    for (const auto& id :
         co_await store_.query(&store::Catalog::sandboxes_due_by, now_ms() + kLoadAhead.count()))
      co_await (store_.hosts().is_cluster() ? claim_when_due(id) : discard_result(find_by_id(id)));
  }
}

// For a removal that has failed halfway, as when the catalog could not be written.
Task<> Registry::finish_removal(std::string id) {
  const SandboxHandle sandbox = find_loaded(id);
  if (sandbox && sandbox->record().state == SandboxState::removing)
    co_await sandbox->life().remove({CauseKind::recovery, "an earlier removal was left unfinished"});
}

Task<SandboxHandle> Registry::find_created_under(std::string project, Idempotency idempotency) {
  const auto earlier = co_await store_.query(&store::Catalog::find_request, project, idempotency.key);
  if (!earlier) co_return nullptr;
  idempotency.require_retry_of(*earlier);
  co_await finish_removal(earlier->result);
  SandboxHandle sandbox = co_await find_by_id(earlier->result);
  if (!sandbox) {
    // A sandbox that never ran gives its key back when it goes.
    if (!co_await store_.query(&store::Catalog::find_request, project, idempotency.key)) co_return nullptr;
    fail(Code::sandbox_not_found, "sandbox {} was created under this idempotency key, and has been removed",
         earlier->result);
  }
  co_return sandbox;
}

SandboxHandle Registry::find_loaded(const std::string& id) const {
  const auto found = sandboxes_.find(id);
  return found != sandboxes_.end() && !found->second->is_removed() && found->second->is_owned()
             ? found->second
             : nullptr;
}

SandboxHandle Registry::copy_of(SandboxRecord record) {
  return std::make_shared<Sandbox>(node_, store_, gateway_settings_, std::move(record), Quotas::Claim());
}

SandboxHandle Registry::load(const SandboxRecord& record) {
  // A single host goes on counting the sandboxes that it has unloaded.
  const Footprint footprint = footprint_of(record);
  SandboxHandle sandbox = insert(record, record.host ? quotas_.claim_existing(record.project, footprint)
                                                     : quotas_.reattach(record.project, footprint));
  wake_tokens_.erase(record.id);
  sandbox->exits().note_restart();
  sandbox->readers().note_absence();
  sandbox->lease().renew();
  supervisors_.spawn(supervise(sandbox));
  return sandbox;
}

Task<SandboxHandle> Registry::find_by_id(std::string id) {
  if (auto sandbox = find_loaded(id)) co_return sandbox;
  // Only a loaded sandbox is ever changed, so under this lock the row cannot go stale while it is read.
  const auto lock = co_await load_mutexes_.lock(id);
  co_await wait_until_unloaded(id);
  if (sandboxes_.contains(id)) co_return find_loaded(id);
  auto record = co_await store_.query(&store::Catalog::find_sandbox, id);
  if (record && record->host != store_.hosts().own_id()) co_return copy_of(std::move(*record));
  const bool can_load = record && (record->state == SandboxState::suspended ||
                                   (record->host && record->state == SandboxState::dead));
  co_return can_load && !sandboxes_.contains(id) ? load(*record) : find_loaded(id);
}

Task<SandboxHandle> Registry::find(std::string project, std::string id_or_name) {
  SandboxHandle sandbox = find_loaded(id_or_name);
  if (!sandbox) {
    const auto id = co_await store_.query(&store::Catalog::find_sandbox_id, project, id_or_name);
    if (id) sandbox = co_await find_by_id(*id);
  }
  if (!sandbox || sandbox->record().project != project)
    fail(Code::sandbox_not_found, "there is no sandbox {}: airlock ls shows those that exist",
         quote(id_or_name));
  co_return sandbox;
}

// Null if the sandbox has been removed, or if its state alone shows that it does not match.
Task<SandboxView> Registry::view_of(const store::SandboxStatus& status, const SandboxFilter& filter) {
  if (filter.skip_suspended && status.state == SandboxState::suspended) co_return nullptr;
  if (sandboxes_.contains(status.id) && status.host == store_.hosts().own_id())
    co_return find_loaded(status.id);
  if (filter.state && filter.state != status.state) co_return nullptr;
  auto record = co_await store_.query(&store::Catalog::find_sandbox, status.id);
  if (!record) co_return nullptr;
  co_return copy_of(std::move(*record));
}

Task<Page<Registry::Listed>> Registry::list(std::string project, SandboxFilter filter, PageRequest page) {
  constexpr size_t kMostInBatch = 4096;
  const size_t batch =
      filter.state || !filter.labels.empty() ? kMostInBatch : std::min(page.limit, kMostInBatch) + 1;
  Page<Listed> found;
  for (int64_t after = page.after;;) {
    const auto rows =
        co_await store_.query(&store::Catalog::list_sandboxes, project, after, batch, filter.newest_first);
    for (const auto& status : rows) {
      after = status.cursor;
      const SandboxView sandbox = co_await view_of(status, filter);
      if (!sandbox || !matches(*sandbox, filter)) continue;
      if (found.items.size() == page.limit) {
        found.next = found.items.back().cursor;
        co_return found;
      }
      found.items.push_back({sandbox, status.cursor});
    }
    if (rows.size() < batch) co_return found;
  }
}

Task<std::vector<store::SandboxStatus>> Registry::statuses() {
  auto all = co_await store_.query(&store::Catalog::all_sandbox_statuses);
  for (auto& status : all) {
    if (const auto sandbox = find_loaded(status.id)) status.state = sandbox->visible_state();
  }
  co_return all;
}

Task<std::map<std::pair<std::string, SandboxState>, uint64_t>> Registry::count() {
  auto counts = co_await store_.query(&store::Catalog::count_sandboxes);
  for (const auto& [id, sandbox] : sandboxes_) {
    uint64_t& running = counts[{sandbox->record().project, SandboxState::running}];
    if (!sandbox->is_paused_for_space() || running == 0) continue;
    --running;
    ++counts[{sandbox->record().project, SandboxState::paused}];
  }
  co_return counts;
}

// A guest that may be alive must not be taken for dead, so a failure to find it fails the daemon's start.
Task<> Registry::recover_one(SandboxHandle sandbox, std::optional<Error>& failure) {
  std::optional<Error> error;
  for (int tries = 0; (error = co_await attempt(sandbox->life().recover())) && tries < 3; ++tries) {
    if (sandbox->life().guest() || !sandbox->record().has_guest()) break;
    co_await sleep_for(1s);
  }
  sandbox->exits().note_restart();
  sandbox->readers().note_absence();
  if (!error) co_return;
  const Error named(error->code(), fmt::format("cannot recover {}: {}", sandbox->record().id, error->what()));
  report(named.what());
  if (sandbox->record().has_guest() && !sandbox->life().guest()) failure = named;
}

Task<> Registry::recover() {
  std::optional<Error> failure;
  TaskGroup recoveries(co_await this_executor);
  const auto host = store_.hosts().own_id();
  for (auto& record : co_await (host ? store_.query(&store::Catalog::sandboxes_of, *host)
                                     : store_.query(&store::Catalog::all_sandboxes))) {
    const SandboxHandle sandbox =
        insert(record, quotas_.claim_existing(record.project, footprint_of(record)));
    co_await recoveries.drain(kRecoveriesAtOnce - 1);
    recoveries.spawn(recover_one(sandbox, failure));
  }
  co_await recoveries.run_with(recoveries.drain());
  if (failure) throw Error(*failure);
  for (const auto& [id, sandbox] : std::map(sandboxes_)) supervisors_.spawn(supervise(sandbox));
  if (!host) supervisors_.spawn(keep_running("prune the audit logs", [this] { return prune_audit_logs(); }));
  supervisors_.spawn(keep_running("expire suspended sandboxes", [this] { return load_those_due(); }));
}

void Registry::renew_leases() {
  for (const auto& [id, sandbox] : sandboxes_) sandbox->lease().renew();
}

void Registry::hold_leases() {
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->record().lease_ms > 0) held_leases_.push_back(sandbox->lease().hold());
  }
}

Task<> Registry::announce_suspends() {
  TaskGroup tasks(co_await this_executor);
  for (const auto& [id, sandbox] : sandboxes_) tasks.spawn(announce_suspend(sandbox->life().guest()));
  co_await tasks.drain();
}

Task<> Registry::suspend_all(Leased leased) {
  std::vector<SandboxHandle> awake;
  for (const auto& [id, sandbox] : sandboxes_) {
    const SandboxRecord& record = sandbox->record();
    if (record.has_guest() && !record.remove_on_disconnect &&
        (record.lease_ms == 0 || leased == Leased::suspend))
      awake.push_back(sandbox);
  }
  std::vector<std::string> failures;
  TaskGroup tasks(co_await this_executor);

  for (const SandboxHandle& sandbox : awake) {
    co_await tasks.drain(kSuspendsAtOnce - 1);
    tasks.spawn(suspend_or_flush(sandbox, failures));
  }
  co_await tasks.drain();
  if (!failures.empty()) fail(Code::wrong_state, "cannot suspend {}", join(failures, ", "));
}

Task<> Registry::shut_down() {
  co_await supervisors_.stop();
  for (const auto& [id, sandbox] : sandboxes_) {
    if (!sandbox->record().remove_on_disconnect) continue;
    co_await try_to(fmt::format("remove {}, whose connection has ended", id),
                    sandbox->life().remove({CauseKind::disconnect, "its client's connection ended"}));
  }
  for (const auto& [id, sandbox] : sandboxes_) {
    if (const auto guest = sandbox->life().guest()) guest->shim().disown();
  }
}

Task<std::string> Registry::find_audit_log(std::string project, std::string id_or_name,
                                           SandboxHandle& living) {
  const auto error = co_await attempt(store_result(find(project, id_or_name), living));
  if (!error) {
    // One that is being created may not have its log yet.
    if (living->record().state == SandboxState::creating) co_await living->life().wait_for_pending_changes();
    co_return living->record().id;
  }
  const auto id = co_await offload([&] { return store_.audit().find_removed(project, id_or_name); });
  if (!id) throw Error(*error);
  co_return *id;
}

Task<> Registry::prune_audit_logs() {
  for (;;) {
    std::set<std::string> living;
    for (const auto& status : co_await statuses()) living.insert(status.id);
    co_await try_to("prune the audit logs", offload([&] { store_.audit().prune(living); }));
    co_await sleep_for(1h);
  }
}

}  // namespace airlock::service
