#include "service/sandboxes/launcher.h"

#include "base/random.h"
#include "node/pool/warming.h"

namespace airlock::service {
namespace {

// More at once would only make each of them slower.
constexpr size_t kChildrenAtOnce = 16;

Task<node::LaunchSpec> launch_spec_for(node::Node& node, const SnapshotRecord& snapshot, Path folder,
                                       MachineSize size, SnapshotUse use) {
  if (use == SnapshotUse::cold_boot) co_return co_await node.boot_of(snapshot.maker.layers, size, folder);
  const auto saved_by = snapshot.sandbox ? node::SavedBy::this_host : node::SavedBy::another_host;
  node::LaunchSpec launch_spec;
  const auto error = co_await attempt(store_result(node.restore_of_sealed(folder, saved_by), launch_spec));
  if (node.artifacts().is_shared()) launch_spec.diff_base = snapshot.id;
  if (!error) co_return launch_spec;
  if (error->code() != Code::snapshot_damaged && error->code() != Code::snapshot_incompatible)
    throw Error(*error);
  fail(error->code(), "{}\n--cold boots its disk alone", error->what());
}

Task<> roll_back_to(node::Node& node, Sandbox& sandbox, const SnapshotRecord& snapshot, Path folder,
                    SnapshotUse use, Cause cause) {
  const auto launch_spec = co_await launch_spec_for(node, snapshot, folder, size_of(snapshot.maker), use);
  const auto inherit_from_snapshot = [&](SandboxRecord& record) {
    record.snapshot = snapshot.id;
    inherit(snapshot.heritage, record);
  };
  co_await sandbox.life().roll_back(launch_spec, inherit_from_snapshot, cause);
}

}  // namespace

Task<Grant> Launcher::look_up_policy(const Actor& actor, const SandboxOverrides& overrides) {
  if (overrides.grant) co_return *overrides.grant;
  co_return co_await offload([&] { return policies_.resolve(actor, policy_in(overrides)); });
}

Task<> Launcher::check_overrides(Actor actor, SandboxOverrides overrides) {
  plan_create(actor, {.overrides = overrides}, co_await look_up_policy(actor, overrides));
}

Task<SandboxHandle> Launcher::create(Actor actor, CreateSpec spec, std::optional<Idempotency> idempotency) {
  if (!idempotency) co_return co_await create_new(actor, spec, idempotency);
  // A retry waits for the first try, and then gets its sandbox.
  const auto lock = co_await idempotency_keys_.lock(actor.project + " " + idempotency->key);
  SandboxHandle sandbox = co_await sandboxes_.find_created_under(actor.project, *idempotency);
  if (sandbox && sandbox->is_owned()) co_return sandbox;
  if (!sandbox) {
    const auto error = co_await attempt(store_result(create_new(actor, spec, idempotency), sandbox));
    if (!error) co_return sandbox;
    if (!hosts_.is_cluster()) throw Error(*error);
    // Another host's try may meanwhile have taken the key, and with it the quota or a volume.
    if (error->code() != Code::idempotency_conflict &&
        !co_await sandboxes_.find_created_under(actor.project, *idempotency))
      throw Error(*error);
  }
  fail(Code::sandbox_moved, "another host has had a create with this idempotency key");
}

Task<SandboxHandle> Launcher::create_new(const Actor& actor, const CreateSpec& spec,
                                         const std::optional<Idempotency>& idempotency) {
  const Grant grant = co_await look_up_policy(actor, spec.overrides);
  PendingCreate pending{actor, plan_create(actor, spec, grant), {quotas_, actor.project}};
  pending.record.volumes = co_await volumes_.plan_mounts(actor.project, spec.volumes);
  if (idempotency) pending.request = idempotency->record(actor.project, pending.record.id);
  if (!spec.draft && co_await snapshots_.find_if_present(actor.project, spec.source)) {
    co_await shield(
        snapshots_.with_files(actor.project, spec.source, [&](const auto& snapshot, const Path& folder) {
          return create_from_snapshot(pending, spec, snapshot, folder);
        }));
  } else {
    co_await shield(create_from_template(pending, spec));
  }
  co_return pending.sandbox;
}

Task<> Launcher::create_from_template(PendingCreate& pending, const CreateSpec& spec) {
  const auto source = spec.draft ? spec.draft : co_await templates_.get(pending.record.project, spec.source);
  const MachineSize size = plan_from_template(pending.record, spec, *source);
  node::LaunchSpec launch_spec = co_await node_.boot_of(layers_of(*source), size);
  co_await pending.claim.require_room_in_cluster(footprint_of_running(size));
  pending.claim.resize(footprint_of_running(size));
  if (spec.cold) {
    launch_spec.after_boot = [&](vm::Agent& agent) { return node::start_and_await(agent, *source); };
  } else {
    std::ranges::transform(in_new_drives(pending.record.volumes), std::back_inserter(launch_spec.volumes),
                           &VolumeMount::vacated);
    launch_spec = co_await templates_.boot_snapshots().get(launch_spec, *source);
  }
  // A pooled guest's VMM has its drives open already.
  auto pooled = spec.cold || spec.draft || !spec.volumes.empty() ? nullptr : pool_.take(launch_spec);
  const auto error = co_await attempt(attach_and_launch(pending, launch_spec, std::move(pooled)));
  if (!error) co_return;
  if (error->code() == Code::bad_peer && launch_spec.folder)
    co_await offload([&] { templates_.boot_snapshots().distrust(*launch_spec.folder); });
  throw Error(*error);
}

Task<> Launcher::create_from_snapshot(PendingCreate& pending, const CreateSpec& spec,
                                      const SnapshotRecord& snapshot, const Path& folder) {
  const MachineSize size = plan_from_snapshot(pending.record, spec, snapshot);
  co_await pending.claim.require_room_in_cluster(footprint_of_running(size));
  const auto launch_spec = co_await launch_spec_for(
      node_, snapshot, folder, size, spec.cold ? SnapshotUse::cold_boot : SnapshotUse::restore);
  pending.claim.resize(footprint_of_running(launch_spec.size));
  co_await attach_and_launch(pending, launch_spec);
}

Task<> Launcher::attach_and_launch(PendingCreate& pending, node::LaunchSpec launch_spec,
                                   std::unique_ptr<node::Guest> pooled) {
  VolumeMounts& drives = pending.record.volumes;
  drives = launch_spec.drives_for_volumes(drives);
  if (drives.empty()) co_return co_await launch(pending, std::move(launch_spec), std::move(pooled));
  co_await node_.with_scratch_folder(
      [&](Path folder) { return gather_and_launch(std::move(folder), pending, launch_spec); });
}

Task<> Launcher::gather_and_launch(Path folder, PendingCreate& pending, const node::LaunchSpec& launch_spec) {
  SandboxRecord& record = pending.record;
  co_await volumes_.gather(record.project, record.volumes, folder, Cause::request_of(pending.actor));
  co_await launch(pending, co_await node_.with_volumes(launch_spec, record.volumes, folder));
}

Task<> Launcher::launch(PendingCreate& pending, node::LaunchSpec launch_spec,
                        std::unique_ptr<node::Guest> pooled) {
  const auto starting = pool_.note_start();
  pending.sandbox = co_await sandboxes_.add(pending.actor, pending.record, std::move(pending.claim),
                                            pending.request, std::move(launch_spec), std::move(pooled));
}

Task<std::vector<Launcher::ForkResult>> Launcher::fork(Actor actor, SandboxHandle parent,
                                                       std::vector<SandboxOverrides> children) {
  // So that a mistake is refused before anything is captured.
  for (const auto& overrides : children) {
    const Grant grant = co_await look_up_policy(actor, overrides);
    plan_fork(actor, parent->record(), overrides, grant);
  }
  // A child that goes with its connection has to stay on the host that has that.
  const bool may_spread = hosts_.is_cluster() && !children.at(0).remove_on_disconnect;
  const size_t count_here =
      may_spread ? std::min(children.size(), quotas_.room_for_guests()) : children.size();
  Quotas::Claim room(quotas_, actor.project);
  co_await room.require_room_in_cluster(footprint_of_running(size_of(parent->record()), children.size()));
  room.resize(footprint_of_running(size_of(parent->record()), count_here));
  std::vector<ForkResult> results(children.size());
  const auto activity = parent->keep_awake();
  co_await shield(node_.with_scratch_folder([&](Path folder) {
    return fork_from(std::move(folder), actor, *parent, children, count_here, room, results);
  }));
  co_return results;
}

Task<> Launcher::fork_from(Path folder, const Actor& actor, Sandbox& parent,
                           const std::vector<SandboxOverrides>& children, size_t count_here,
                           Quotas::Claim& room, std::vector<ForkResult>& results) {
  // The capture is not flushed or sealed: it is of no use after a crash, and each child flushes its own disk.
  const auto taken = co_await parent.life().capture(folder, Lifecycle::Purpose::fork);
  node::LaunchSpec launch_spec =
      co_await (taken.sealed ? node_.restore_of_sealed(folder, node::SavedBy::this_host)
                             : node_.restore_of(node::machine_spec_of(taken.sandbox), folder,
                                                node::SavedBy::this_host));
  launch_spec.diff_base = taken.sandbox.diff_base;
  // A rollback may have changed its size since.
  room.resize(footprint_of_running(launch_spec.size, count_here));
  std::vector<SandboxRecord> records;
  records.reserve(children.size());
  for (const auto& overrides : children)
    records.push_back(plan_fork(actor, taken.sandbox, overrides, co_await look_up_policy(actor, overrides)));
  TaskGroup starts(co_await this_executor);
  if (count_here < records.size())
    starts.spawn(fork_elsewhere(folder, actor, taken, std::span(records).subspan(count_here),
                                std::span(results).subspan(count_here)));
  for (size_t i = 0; i < count_here; ++i) {
    co_await starts.drain(kChildrenAtOnce - 1);
    // Each takes over its part of the room that was claimed for all.
    room.set(footprint_of_running(launch_spec.size, count_here - i - 1));
    auto claim = quotas_.claim_existing(actor.project, footprint_of_running(launch_spec.size));
    starts.spawn(launch_child({actor, records[i], std::move(claim)}, launch_spec, results[i]));
  }
  co_await starts.drain();
}

Task<> Launcher::fork_elsewhere(const Path& folder, const Actor& actor, const Lifecycle::Capture& taken,
                                std::span<SandboxRecord> records, std::span<ForkResult> results) {
  const std::string id = random_id("saved-");
  const auto error = co_await attempt(offload_bulk([&] {
    if (!taken.sealed) node::seal_capture(folder, node::machine_spec_of(taken.sandbox));
    node_.artifacts().put_snapshot(id, folder, {actor.project, taken.sandbox.diff_base});
  }));
  if (error) {
    std::ranges::fill(results, ForkResult(*error));
    co_return;
  }
  TaskGroup starts(co_await this_executor);
  for (size_t i = 0; i < records.size(); ++i) {
    co_await starts.drain(kChildrenAtOnce - 1);
    starts.spawn(launch_child_elsewhere(actor, as_suspended_copy(records[i], taken.sandbox, id), results[i]));
  }
  co_await starts.drain();
}

Task<> Launcher::launch_child_elsewhere(const Actor& actor, SandboxRecord record, ForkResult& result) {
  if (const auto error =
          co_await attempt(store_result(sandboxes_.add_elsewhere(actor, std::move(record)), result)))
    result = *error;
}

Task<> Launcher::launch_child(PendingCreate pending, const node::LaunchSpec& launch_spec,
                              ForkResult& result) {
  const auto error = co_await attempt(launch(pending, launch_spec));
  result = error ? ForkResult(*error) : pending.sandbox;
}

Task<> Launcher::roll_back(Actor actor, SandboxHandle sandbox, std::string snapshot, SnapshotUse use) {
  const auto activity = sandbox->keep_awake();
  co_await snapshots_.with_files(
      sandbox->record().project, snapshot, [&](const auto& record, const Path& folder) {
        return roll_back_to(node_, *sandbox, record, folder, use, Cause::request_of(actor));
      });
  // The guest is back to the readers that it had then.
  sandbox->readers().note_absence();
}

}  // namespace airlock::service
