// The part of Cluster that clears up: after hosts that are lost, on this host's disk, and in the bucket.
#include "service/cluster/cluster.h"
#include "service/cluster/joining.h"
#include "store/storage.h"

namespace airlock::service {
namespace {

// Sooner if the disk is short of room.
constexpr Duration kCacheLifetime = 1h;
constexpr uint64_t kAmpleFreeBytes = 4 * kGiB;

void keep_until_removed(SandboxRecord& sandbox) {
  sandbox.lease_ms = 0;
  sandbox.lifetime.on_idle = sandbox.lifetime.on_deadline = Expiry::suspend;
  if (sandbox.e2b) sandbox.e2b->paused_retention_seconds.reset();
}

}  // namespace

Task<> Cluster::recover_lost_hosts() {
  if (!membership().is_caretaker()) co_return;
  for (const HostStatus& host : std::vector(membership().all())) {
    if (host.is_overdue && !host.is_lost && membership().may_declare_hosts_lost() &&
        co_await offload_query([&] { return membership().table().declare_lost(host.id); })) {
      report(fmt::format("the host {} is lost: it last renewed its lease at {}", host.name,
                         format_time(host.renewed_at)));
    } else if (!host.is_lost || recovered_hosts_.contains({host.id, host.renewed_at})) {
      continue;
    }
    for (auto& sandbox : co_await offload_query([&] { return parts_.catalog.sandboxes_of(host.id); }))
      co_await take_from_lost_host(host, std::move(sandbox));
    recovered_hosts_.emplace(host.id, host.renewed_at);
  }
}

Task<> Cluster::take_from_lost_host(const HostStatus& host, SandboxRecord sandbox) {
  store::Catalog& catalog = parts_.catalog;
  const bool was_announced = sandbox.state != SandboxState::creating;
  const bool is_being_removed = sandbox.state == SandboxState::removing;
  // Deleting a writer's row would drop what it wrote to its volumes. If the bucket has that, a live host
  // finishes the removal. If not, the lost host may come back with it, so only a user may give it up.
  const bool is_writer = writes_volumes(sandbox.volumes);
  const bool is_unwanted =
      !was_announced || (!is_writer && (is_being_removed || sandbox.remove_on_disconnect));
  const bool has_died = sandbox.has_guest() || (is_writer && is_being_removed && !sandbox.is_in_bucket);
  if (is_writer) sandbox.remove_on_disconnect = false;
  if (is_writer && !sandbox.is_in_bucket) keep_until_removed(sandbox);
  const Cause cause{CauseKind::incident,
                    fmt::format("its host, {}, was lost after {}", host.name, format_time(host.renewed_at))};
  const auto change = [&](const std::optional<EventRecord>& event) {
    const bool is_lost = membership().table().while_lost(host.id, [&] {
      if (is_unwanted) return catalog.remove_sandbox(sandbox, store::Catalog::RequestKey::release, event);
      if (has_died) {
        sandbox.state = SandboxState::dead;
        sandbox.cause_of_death = *cause.reason;
      }
      if (const auto latest = catalog.latest_snapshot_of(sandbox.id); latest && has_died)
        sandbox.last_checkpoint = {latest->id, latest->created_at};
      catalog.update(sandbox, event);
      catalog.release_sandbox(sandbox);
      if (sandbox.state == SandboxState::removing) catalog.set_due_time(sandbox.id, now_ms());
    });
    if (!is_lost) fail(Code::wrong_state, "the host {} has come back", host.name);
  };
  if (!was_announced || (!is_unwanted && !has_died))
    co_return co_await offload_query([&] { change(std::nullopt); });

  co_await parts_.events.commit(event_of(sandbox, {is_unwanted ? "removed" : "died", cause}), change);
  AuditRecord entry = Actor{sandbox.project, kHostName}.audit_record(
      AuditKind::sandbox, is_unwanted ? "remove" : "died", json::object{{"id", sandbox.id}});
  entry.reason = *cause.reason;
  co_await parts_.audit.append(sandbox.project, {sandbox.id, ""}, entry);
  if (is_unwanted)
    co_await offload(
        [&] { parts_.audit.note_removal(sandbox.project, sandbox.id, {sandbox.name, sandbox.labels}); });
}

Task<> Cluster::tidy_up() {
  membership().peers().close_old_connections();
  co_await offload_bulk([&] {
    parts_.artifacts.evict_cache(store::free_bytes(parts_.node.layout()) < kAmpleFreeBytes ? 0ms
                                                                                           : kCacheLifetime);
    parts_.audit.drop_unused_copies();
  });
  co_await parts_.sandboxes.tidy_up();
  co_await offload_bulk([&] {
    use_clusters_kernel(parts_.node.layout(), parts_.host_settings, parts_.catalog, parts_.artifacts);
  });
}

Task<> Cluster::collect() {
  if (!membership().is_caretaker()) co_return;
  co_await offload_bulk([&] {
    membership().table().prune();
    parts_.audit.remove_expired();
    parts_.artifacts.collect(membership().options().keep_unused);
  });
}

}  // namespace airlock::service
