#include "sandbox/service.h"

#include <algorithm>

#include "base/random.h"
#include "base/units.h"
#include "sandbox/audit_search.h"
#include "sandbox/validation.h"
#include "sandbox/warming.h"
#include "vm/orphans.h"

namespace airlock::sandbox {
namespace {

// More at once would only make each of them slower.
constexpr size_t kChildrenAtOnce = 16;
// Each takes a thread.
constexpr size_t kRecoveriesAtOnce = 256;
constexpr size_t kSuspendsAtOnce = 8;

store::SandboxRecord new_record(const std::string& project) {
  return {.project = project, .id = random_id(kSandboxIdPrefix), .created_at = now_ms()};
}

// Not its name or its previews, which are one sandbox's alone.
store::SandboxRecord child_of(const store::SandboxRecord& parent) {
  store::SandboxRecord child = new_record(parent.project);
  child.parent = parent.id;
  child.labels = parent.labels;
  child.env = parent.env;
  inherit(inherited_config_of(parent), child);
  child.policy = parent.policy;
  child.presets = parent.presets;
  child.bindings = parent.bindings;
  child.header_rules = parent.header_rules;
  child.lifetime = changed(parent.lifetime, {.ttl_ms = parent.lifetime.ttl_ms}, child.created_at);
  return child;
}

bool matches(const Lifecycle& life, const SandboxFilter& filter) {
  return (!filter.state || life.visible_state() == filter.state) &&
         has_labels(life.record().labels, filter.labels);
}

// A shim that does not take this ends at its own SIGTERM, after a flush.
Task<> announce_suspend(std::shared_ptr<Instance> instance) {
  if (instance) co_await attempt(discard_result(instance->shim().call(wire::ExpectSuspend{}, {}, 2s)));
}

Task<> suspend_or_flush(Service::Handle sandbox, std::vector<std::string>& failures) {
  const auto error = co_await attempt(sandbox->life().suspend());
  if (!error || !sandbox->record().has_guest()) co_return;
  failures.push_back(fmt::format("{} ({})", sandbox->record().id, error->what()));
  // Its disk, at least, is then whole.
  if (const auto instance = sandbox->life().instance(); instance && instance->is_awake())
    co_await attempt(
        discard_result(with_timeout(20s, "the guest to flush", instance->agent().call(wire::Flush{}))));
}

vm::Size size_in(const CreateSpec& spec, vm::Size otherwise) {
  return {spec.cpus.value_or(otherwise.cpus), spec.memory_mib.value_or(otherwise.memory_mib),
          spec.disk_mib.value_or(otherwise.disk_mib)};
}

Task<LaunchSpec> origin_in(Host& host, const store::SnapshotRecord& snapshot, Path folder, vm::Size size,
                           bool cold) {
  const vm::Size saved = size_of(snapshot.maker);
  if (size.disk_mib != saved.disk_mib ||
      (!cold && (size.cpus != saved.cpus || size.memory_mib != saved.memory_mib))) {
    fail(Code::invalid_request,
         "a snapshot's size is fixed, at {} CPUs, {} of memory and {} of disk; only a cold boot "
         "can change the first two",
         saved.cpus, format_mib(saved.memory_mib), format_mib(saved.disk_mib));
  }
  if (cold) co_return co_await boot_of(host, snapshot.maker.layers.at(0), size, folder);
  LaunchSpec launch_spec;
  const auto error = co_await attempt(
      store_result(restore_of_sealed(host, folder, snapshot.sandbox.has_value()), launch_spec));
  if (!error) co_return launch_spec;
  if (error->code() != Code::snapshot_damaged && error->code() != Code::snapshot_incompatible)
    throw Error(*error);
  fail(error->code(), "{}\n--cold boots its disk alone", error->what());
}

Task<> roll_back_to(Host& host, Sandbox& sandbox, const store::SnapshotRecord& snapshot, Path folder,
                    bool cold) {
  LaunchSpec launch_spec = co_await origin_in(host, snapshot, folder, size_of(snapshot.maker), cold);
  co_await sandbox.life().roll_back(std::move(launch_spec), [&](store::SandboxRecord& record) {
    record.snapshot = snapshot.id;
    inherit(snapshot.heritage, record);
  });
}

}  // namespace

Service::Service(Host& host, size_t pool_size, Executor executor)
    : host_(host),
      templates_(host),
      pool_(host, pool_size),
      snapshots_(host),
      secrets_(host, sandboxes_, executor),
      approvals_(host, sandboxes_),
      supervisors_(std::move(executor)) {}

Task<store::SandboxRecord> Service::with_overrides(const Actor& actor, store::SandboxRecord record,
                                                   SandboxOverrides overrides) {
  record.name = overrides.name;
  if (record.name) validate_name("sandbox", *record.name, kSandboxIdPrefix);
  overrides.labels.merge(record.labels);
  record.labels = overrides.labels;
  validate_labels(record.labels);
  record.lifetime = changed(record.lifetime, overrides.lifetime, record.created_at);

  const policy::Policy inherited = record.policy;
  if (overrides.allow) {
    record.policy.allow = record.policy.approved = {};
    record.policy.allow_provider_tools = false;
    record.presets.clear();
  }
  if (overrides.secrets) {
    record.bindings.clear();
    record.header_rules.clear();
  }
  policy::Spec spec = overrides.policy.value_or(policy::Spec());
  spec.add({.allow = overrides.allow.value_or(std::vector<policy::Entry>()),
            .ask = overrides.ask,
            .deny = overrides.deny,
            .secrets = overrides.secrets.value_or(std::vector<BindingSpec>()),
            .allow_provider_tools = overrides.allow_provider_tools});
  const Grant grant = co_await offload([&] { return host_.policies.resolve(actor, spec); });
  overrides.policy ? grant.replace_in(record) : grant.add_to(record);
  if (overrides.finish) overrides.finish(record);
  carry_over_approvals(actor, inherited, record.policy);
  co_return record;
}

Task<> Service::check_overrides(Actor actor, SandboxOverrides overrides) {
  co_await with_overrides(actor, new_record(actor.project), std::move(overrides));
}

Task<Service::Handle> Service::create(Actor actor, CreateSpec spec, std::optional<Idempotency> idempotency) {
  const std::string& project = actor.project;
  PendingCreate pending{actor, new_record(project), {host_.quotas, project}};
  const std::pair key(project, idempotency ? idempotency->key : pending.record.id);
  if (idempotency) pending.request = idempotency->record(project, pending.record.id);
  while (!keys_in_use_.insert(key).second) co_await key_released_.wait();
  const ScopeExit release([&] {
    keys_in_use_.erase(key);
    key_released_.notify_all();
  });
  if (idempotency) {
    if (auto earlier = co_await find_earlier(*pending.request, *idempotency)) co_return earlier;
  }

  validate_env(spec.env);
  validate_workdir(spec.workdir.value_or(""));
  pending.record.env = spec.env;
  pending.record.remove_on_disconnect = spec.remove_on_disconnect;
  pending.record.lease_ms = spec.lease_ms;
  pending.record = co_await with_overrides(actor, pending.record, spec.overrides);
  if (!spec.draft &&
      co_await offload([&] { return host_.catalog.find_snapshot(project, spec.source).has_value(); })) {
    co_await shield(
        snapshots_.with_files(project, spec.source, [&](const auto& snapshot, const Path& folder) {
          return create_from_snapshot(pending, spec, snapshot, folder);
        }));
  } else {
    co_await shield(create_from_template(pending, spec));
  }
  co_return pending.sandbox;
}

Task<Service::Handle> Service::find_earlier(const store::RequestRecord& request,
                                            const Idempotency& idempotency) {
  const auto earlier =
      co_await offload([&] { return host_.catalog.find_request(request.project, request.key); });
  if (!earlier) co_return nullptr;
  idempotency.require_retry_of(*earlier);
  Handle sandbox = find_by_id(earlier->result);
  if (!sandbox) {
    fail(Code::sandbox_not_found, "sandbox {} was created under this idempotency key, and has been removed",
         earlier->result);
  }
  co_return sandbox;
}

Task<> Service::create_from_template(PendingCreate& pending, const CreateSpec& spec) {
  const auto source = spec.draft ? spec.draft : co_await templates_.get(pending.record.project, spec.source);
  inherit({.template_name = source->name,
           .workdir = spec.workdir.value_or(source->defaults.workdir),
           .template_digest = source->digest,
           .defaults = source->defaults},
          pending.record);
  LaunchSpec launch_spec = co_await boot_of(host_, source->image, size_in(spec, size_of(*source)));
  pending.claim.resize(footprint_of_running(launch_spec.size));
  if (spec.cold) {
    launch_spec.after_boot = [&](vm::Agent& agent) { return start_and_await(agent, *source); };
  } else {
    launch_spec = co_await templates_.boot_snapshots().get(launch_spec, *source);
  }
  auto pooled = spec.cold || spec.draft ? nullptr : pool_.take(launch_spec);
  // The guest has had its hostname for a while.
  if (pooled) pending.record.id = pooled->hostname();
  if (pending.request) pending.request->result = pending.record.id;
  const auto error = co_await attempt(start(pending, launch_spec, std::move(pooled)));
  if (!error) co_return;
  if (error->code() == Code::bad_peer && launch_spec.folder)
    co_await offload([&] { templates_.boot_snapshots().discard(*launch_spec.folder); });
  throw Error(*error);
}

Task<> Service::create_from_snapshot(PendingCreate& pending, const CreateSpec& spec,
                                     const store::SnapshotRecord& snapshot, const Path& folder) {
  store::SandboxRecord& record = pending.record;
  record.snapshot = snapshot.id;
  record.parent = snapshot.sandbox;
  inherit(snapshot.heritage, record);
  record.workdir = spec.workdir.value_or(record.workdir);
  record.env.insert(snapshot.heritage.env.begin(), snapshot.heritage.env.end());
  co_await start(pending, co_await origin_in(host_, snapshot, folder, size_in(spec, size_of(snapshot.maker)),
                                             spec.cold));
}

Task<> Service::start(PendingCreate& pending, LaunchSpec launch_spec, std::unique_ptr<Instance> pooled) {
  pending.claim.resize(footprint_of_running(launch_spec.size));
  pending.sandbox = std::make_shared<Sandbox>(host_, pending.record, std::move(pending.claim));
  // Listed before its gateway is configured, so that a secret which changes meanwhile reaches it too.
  sandboxes_[pending.record.id] = pending.sandbox;
  // Also after a failure, so that what could not be cleared away can be removed later.
  const ScopeExit hand_over([&] { supervisors_.spawn(supervise(pending.sandbox)); });
  const auto activity = pending.sandbox->keep_awake();
  const auto starting = pool_.note_start();
  co_await pending.sandbox->life().create(launch_spec, pending.request, std::move(pooled));

  const store::SandboxRecord& record = pending.record;
  const json::object detail{{"id", record.id},
                            {"name", to_json(record.name)},
                            {"parent", to_json(record.parent)},
                            {"snapshot", to_json(record.snapshot)},
                            {"template", record.template_name},
                            {"labels", to_json(record.labels)}};
  co_await both(
      host_.audit.append(record.project, {""},
                         pending.actor.audit_record(AuditKind::sandbox, "create", detail)),
      host_.audit.append(record.project, {record.id},
                         pending.actor.audit_record(AuditKind::policy, "create", to_json(spec_of(record)))));
}

Task<> Service::supervise(Handle sandbox) {
  Lifecycle& life = sandbox->life();
  TaskGroup duties(co_await this_executor);
  const auto keep = [&](std::string_view action, std::function<Task<>()> duty) {
    duties.spawn(keep_running(fmt::format("{} {}", action, life.record().id), std::move(duty)));
  };
  keep("expire", [&] { return sandbox->run_expiry_loop(); });
  keep("follow the approvals of", [&] { return approvals_.watch(*sandbox); });
  keep("follow the health of", [&] { return life.watch_health(); });
  keep("record the exits in", [&] { return sandbox->exits().record_the_unwatched(); });
  keep("release the absent readers of", [&] { return sandbox->readers().release_the_absent(); });
  keep("release the departed readers of", [&] { return sandbox->readers().release_the_gone(); });
  if (life.record().is_temporary())
    keep("end the lease of", [&] { return sandbox->lease().enforce(*sandbox); });
  co_await duties.run_with(keep_running("watch " + life.record().id, [&] { return life.watch(); }));

  sandboxes_.erase(sandbox->record().id);
}

Task<std::vector<Service::ForkResult>> Service::fork(Actor actor, Handle parent,
                                                     std::vector<SandboxOverrides> children) {
  // So that a mistake is refused before anything is captured.
  for (const auto& overrides : children)
    co_await with_overrides(actor, child_of(parent->record()), overrides);
  auto room = host_.quotas.claim(
      actor.project, footprint_of_running(size_of(machine_spec_of(parent->record())), children.size()));
  std::vector<ForkResult> results(children.size());
  const auto activity = parent->keep_awake();
  co_await shield(with_scratch_folder(host_, [&](Path folder) {
    return fork_from(std::move(folder), actor, *parent, children, room, results);
  }));
  co_return results;
}

Task<> Service::fork_from(Path folder, const Actor& actor, Sandbox& parent,
                          const std::vector<SandboxOverrides>& children, Quotas::Claim& room,
                          std::vector<ForkResult>& results) {
  // The capture is not flushed or sealed: it is of no use after a crash, and each child flushes its own disk.
  const auto taken = co_await parent.life().capture(folder);
  const LaunchSpec launch_spec =
      co_await (taken.sealed ? restore_of_sealed(host_, folder, true)
                             : restore_of(host_, machine_spec_of(taken.sandbox), folder, true));
  // A rollback may have changed its size since.
  room.resize(footprint_of_running(launch_spec.size, children.size()));
  std::vector<store::SandboxRecord> records;
  records.reserve(children.size());
  for (const auto& overrides : children)
    records.push_back(co_await with_overrides(actor, child_of(taken.sandbox), overrides));
  TaskGroup starts(co_await this_executor);
  for (size_t i = 0; i < records.size(); ++i) {
    co_await starts.drain(kChildrenAtOnce - 1);
    // Each takes over its part of the room that was claimed for all.
    room.set(footprint_of_running(launch_spec.size, records.size() - i - 1));
    starts.spawn(
        start_child({actor, records[i],
                     host_.quotas.claim_existing(actor.project, footprint_of_running(launch_spec.size))},
                    launch_spec, results[i]));
  }
  co_await starts.drain();
}

Task<> Service::start_child(PendingCreate pending, const LaunchSpec& launch_spec, ForkResult& result) {
  const auto error = co_await attempt(start(pending, launch_spec));
  result = error ? ForkResult(*error) : pending.sandbox;
}

Task<> Service::roll_back(Handle sandbox, std::string snapshot, bool cold) {
  const auto activity = sandbox->keep_awake();
  co_await snapshots_.with_files(sandbox->record().project, snapshot,
                                 [&](const auto& record, const Path& folder) {
                                   return roll_back_to(host_, *sandbox, record, folder, cold);
                                 });
  // The guest is back to the readers that it had then.
  sandbox->readers().note_absence();
}

Task<> Service::set_ceiling(Actor actor, std::optional<policy::Spec> spec) {
  co_await shield(apply_ceiling(actor, spec));
}

Task<> Service::apply_ceiling(const Actor& actor, const std::optional<policy::Spec>& spec) {
  co_await offload([&] {
    std::optional<store::ProjectCeiling> ceiling;
    if (spec) ceiling = {*spec, host_.policies.ceiling_of(*spec, "project")};
    // It goes to each gateway, in one message with the sandbox's own rules.
    if (ceiling && encode(ceiling->rules).size() > 64 * kKiB)
      fail(Code::invalid_request, "a ceiling can have at most 64 KiB of rules");
    host_.projects.update(actor.project, [&](store::ProjectRecord& project) { project.ceiling = ceiling; });
  });
  co_await host_.audit.append(
      actor.project, {""},
      actor.audit_record(AuditKind::project, spec ? "set_ceiling" : "remove_ceiling", to_json(spec)));
  std::vector<Handle> affected;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->record().project == actor.project) affected.push_back(sandbox);
  }
  co_await refresh_gateways(std::move(affected));
}

Service::Handle Service::find_by_id(const std::string& id) const {
  const auto found = sandboxes_.find(id);
  return found != sandboxes_.end() && !found->second->life().is_removed() ? found->second : nullptr;
}

Task<Service::Handle> Service::find(std::string project, std::string id_or_name) {
  Handle sandbox = find_by_id(id_or_name);
  if (!sandbox) {
    const auto id = co_await offload([&] { return host_.catalog.find_sandbox_id(project, id_or_name); });
    if (id) sandbox = find_by_id(*id);
  }
  if (!sandbox || sandbox->record().project != project)
    fail(Code::sandbox_not_found, "there is no sandbox {}: airlock ls shows those that exist",
         quote(id_or_name));
  co_return sandbox;
}

Task<store::Page<Service::Listed>> Service::list(std::string project, SandboxFilter filter,
                                                 store::PageRequest page) {
  const size_t batch = filter.state || !filter.labels.empty() ? 4096 : page.limit + 1;
  store::Page<Listed> found;
  for (int64_t after = page.after;;) {
    const auto positions =
        co_await offload([&] { return host_.catalog.list_sandboxes(project, after, batch); });
    for (const auto& [id, cursor] : positions) {
      after = cursor;
      const Handle sandbox = find_by_id(id);
      if (!sandbox || !matches(sandbox->life(), filter)) continue;
      if (found.items.size() == page.limit) {
        found.next = found.items.back().cursor;
        co_return found;
      }
      found.items.push_back({sandbox, cursor});
    }
    if (positions.size() < batch) co_return found;
  }
}

// A guest that may be alive must not be taken for dead, so a failure to find it fails the daemon's start.
Task<> Service::recover_one(Handle sandbox, std::optional<Error>& failure) {
  std::optional<Error> error;
  for (int tries = 0; (error = co_await attempt(sandbox->life().recover())) && tries < 3; ++tries) {
    if (sandbox->life().instance() || !sandbox->record().has_guest()) break;
    co_await sleep_for(1s);
  }
  sandbox->exits().note_restart();
  sandbox->readers().note_absence();
  if (!error) co_return;
  const Error named(error->code(), fmt::format("cannot recover {}: {}", sandbox->record().id, error->what()));
  report(named.what());
  if (sandbox->record().has_guest() && !sandbox->life().instance()) failure = named;
}

Task<> Service::recover() {
  co_await offload(vm::kill_orphaned_jails);
  co_await clear_machines(host_.layout.daemon_scratch());
  co_await offload([&] { templates_.boot_snapshots().prune(); });
  co_await snapshots_.recover();
  co_await templates_.recover();
  std::optional<Error> failure;
  TaskGroup recoveries(co_await this_executor);
  for (auto& record : co_await offload([&] { return host_.catalog.all_sandboxes(); })) {
    const Handle sandbox = sandboxes_[record.id] = std::make_shared<Sandbox>(
        host_, record, host_.quotas.claim_existing(record.project, footprint_of(record)));
    co_await recoveries.drain(kRecoveriesAtOnce - 1);
    recoveries.spawn(recover_one(sandbox, failure));
  }
  co_await recoveries.run_with(recoveries.drain());
  if (failure) throw Error(*failure);
  for (const auto& [id, sandbox] : std::map(sandboxes_)) supervisors_.spawn(supervise(sandbox));
  supervisors_.spawn(keep_running("expire snapshots", [this] { return snapshots_.run_expiry_loop(); }));
  supervisors_.spawn(prune_audit_logs());
  supervisors_.spawn(pool_.run());
  co_await secrets_.start();
}

void Service::renew_leases() {
  for (const auto& [id, sandbox] : sandboxes_) sandbox->lease().renew();
}

void Service::hold_leases() {
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->record().lease_ms > 0) held_leases_.push_back(sandbox->lease().hold());
  }
}

Task<> Service::announce_suspends() {
  TaskGroup tasks(co_await this_executor);
  for (const auto& [id, sandbox] : sandboxes_) tasks.spawn(announce_suspend(sandbox->life().instance()));
  co_await tasks.drain();
}

Task<> Service::suspend_all(bool spare_leased) {
  std::vector<Handle> awake;
  for (const auto& [id, sandbox] : sandboxes_) {
    const store::SandboxRecord& record = sandbox->record();
    if (record.has_guest() && !record.remove_on_disconnect && !(spare_leased && record.lease_ms > 0))
      awake.push_back(sandbox);
  }
  std::vector<std::string> failures;
  TaskGroup tasks(co_await this_executor);

  for (const Handle& sandbox : awake) {
    co_await tasks.drain(kSuspendsAtOnce - 1);
    tasks.spawn(suspend_or_flush(sandbox, failures));
  }
  co_await tasks.drain();
  if (!failures.empty()) fail(Code::wrong_state, "cannot suspend {}", join(failures, ", "));
}

Task<> Service::shut_down() {
  co_await secrets_.stop();
  co_await supervisors_.stop();
  for (const auto& [id, sandbox] : sandboxes_) {
    if (!sandbox->record().remove_on_disconnect) continue;
    if (const auto error =
            co_await attempt(sandbox->life().remove({kHostName, "its client's connection ended"})))
      report(fmt::format("cannot remove {}, whose connection has ended: {}", id, error->what()));
  }
  co_await attempt(pool_.drain());
  for (const auto& [id, sandbox] : sandboxes_) {
    if (const auto instance = sandbox->life().instance()) instance->shim().disown();
  }
}

Task<std::string> Service::find_audit_log(std::string project, std::string id_or_name, Handle& living) {
  const auto error = co_await attempt(store_result(find(project, id_or_name), living));
  if (!error) {
    // One that is being created may not have its log yet.
    if (living->record().state == store::SandboxState::creating)
      co_await living->life().wait_for_pending_changes();
    co_return living->record().id;
  }
  const auto id = co_await offload([&] { return host_.audit.find_removed(project, id_or_name); });
  if (!id) throw Error(*error);
  co_return *id;
}

Task<> Service::prune_audit_logs() {
  for (;;) {
    std::set<std::string> living;
    for (const auto& [id, sandbox] : sandboxes_) living.insert(id);
    if (const auto error = co_await attempt(offload([&] { host_.audit.prune(living); })))
      report(std::string("cannot prune the audit logs: ") + error->what());
    co_await sleep_for(1h);
  }
}

}  // namespace airlock::sandbox
