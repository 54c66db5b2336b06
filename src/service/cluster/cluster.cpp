#include "service/cluster/cluster.h"

#include "base/digest.h"
#include "service/cluster/peer_calls.h"

namespace airlock::service {
namespace {

constexpr size_t kMostWarmSources = 64;

Task<> every(Duration interval, std::function<Task<>()> work) {
  for (;;) {
    co_await work();
    co_await sleep_for(interval);
  }
}

Task<> extend_lease_of(SandboxHandle sandbox) { co_await sandbox->life().extend_host_lease(); }

Task<> append_approvals(Peers& peers, HostStatus host, std::string project, std::vector<Waiting>& all) {
  std::vector<Waiting> theirs;
  co_await try_to(
      "list the waiting requests of the host " + host.name,
      store_result(with_timeout(3s, "its answer", peers.call(host, peer::ListApprovals{project})), theirs));
  std::ranges::move(theirs, std::back_inserter(all));
}

}  // namespace

std::string warm_source_name(const std::string& project, const std::string& name) {
  return sha256(name == kBaseTemplate ? name : project + " " + name).substr(0, 8);
}

Cluster::Cluster(const Parts& parts, uint64_t audit_limit_bytes, const Executor& executor)
    : parts_(parts), audit_limit_bytes_(audit_limit_bytes), tasks_(executor) {
  parts_.audit.set_observer(std::bind_front(&Cluster::cut_off_if_log_is_full, this));
}

// It reports no change as applied, since the gateways that an earlier daemon left have yet to be found.
Task<> Cluster::join() {
  describe_this_host();
  const int64_t deadline = co_await membership().renew(0);
  has_joined_ = true;
  co_await reload_for({{store::AccessChange::keys}, {store::AccessChange::project}});
  membership().grant(deadline);
}

Task<> Cluster::start() {
  co_await parts_.sandboxes.tidy_up();
  co_await try_to("bring all gateways up to date", heartbeat());
  const auto repeat = [&](std::string action, Duration interval, std::function<Task<>()> work) {
    tasks_.spawn(keep_running(std::move(action), [=] { return every(interval, work); }));
  };
  const ClusterOptions& options = membership().options();
  tasks_.spawn(keep_lease());
  repeat("store the audit logs", 5s, [this] { return parts_.audit.ship_all(); });
  repeat("recover from the loss of a host", membership().renewal_interval(),
         [this] { return recover_lost_hosts(); });
  repeat("tidy up", options.lease, [this] { return tidy_up(); });
  repeat("collect unused packs", std::clamp<Duration>(options.keep_unused / 4, 250ms, 1h),
         [this] { return collect(); });
}

Task<> Cluster::announce_serving() {
  membership().own_record().is_serving = true;
  co_await try_to("renew this host's lease", heartbeat());
  co_await membership().announce_change();
}

Task<> Cluster::shut_down() {
  co_await tasks_.stop();
  if (!has_joined_) co_return;
  co_await try_to("store the audit logs", parts_.audit.ship_all());
  describe_this_host();
  co_await try_to("tell the cluster that this daemon is stopping",
                  membership().leave(parts_.quotas.guest_count() > 0, applied_revision_));
}

Task<> Cluster::keep_lease() {
  for (std::string last_failure;;) {
    co_await sleep_for(last_failure.empty() ? membership().renewal_interval()
                                            : std::min<Duration>(membership().renewal_interval(), 1s));
    const auto error = co_await attempt(heartbeat());
    const std::string failure = error ? error->what() : "";
    if (failure != last_failure)
      report(error ? "cannot renew this host's lease in full: " + failure
                   : "this host's lease is renewed again");
    last_failure = failure;
  }
}

void Cluster::describe_this_host() {
  HostRecord& host = membership().own_record();
  if (const auto& choice = parts_.node.engines().choice())
    host.machine = parts_.node.machine_class(*choice->engine);
  host.guests = parts_.quotas.guest_count();
  host.max_guests = parts_.quotas.max_guests();
  host.available_memory_mib = node::available_memory_mib();
  std::erase_if(warm_sources_, [](const auto& entry) { return elapsed_since(entry.second) > 10min; });
  host.warm_sources.clear();
  for (const auto& [source, last_use] : warm_sources_) host.warm_sources.push_back(source);
}

void Cluster::note_warm(const std::string& source) {
  if (warm_sources_.size() < kMostWarmSources || warm_sources_.contains(source))
    warm_sources_[source] = SteadyClock::now();
}

Task<std::vector<SandboxHandle>> Cluster::reload_for(const std::vector<store::AccessChange>& changes) {
  using Change = store::AccessChange;
  const bool have_keys_changed = std::ranges::count(changes, Change::keys, &Change::kind) > 0;
  if (have_keys_changed) co_await parts_.keys.reload();
  if (std::ranges::count(changes, Change::project, &Change::kind) > 0) {
    const auto before = parts_.projects.all();
    co_await offload_query([&] { parts_.projects.reload(); });
    const auto after = parts_.projects.all();
    for (const auto& old : before) {
      const auto is_same = [&](const ProjectRecord& now) {
        return now.name == old.name && now.created_at == old.created_at;
      };
      if (std::ranges::none_of(after, is_same)) parts_.events.forget(old.name);
    }
    co_await offload([&] { parts_.audit.set_aside_all_but(after); }, ThreadPool::lease);
  }
  // After the keys and the projects, without which a session counts as ended.
  if (have_keys_changed) co_await parts_.sessions.reload();
  std::vector<SandboxHandle> concerned;
  for (const auto& [id, sandbox] : parts_.sandboxes.loaded()) {
    const SandboxRecord& record = sandbox->record();
    const auto concerns_it = [&](const Change& change) {
      return change.project_name == record.project &&
             (change.kind == Change::project || record.uses_secret(change.secret_name));
    };
    if (sandbox->is_owned() && std::ranges::any_of(changes, concerns_it)) concerned.push_back(sandbox);
  }
  co_return concerned;
}

// Guests get the new deadline last: only those that are still this host's, and only with every change that
// came before it.
Task<> Cluster::renew_and_apply(std::optional<Error>& gateway_failure) {
  describe_this_host();
  const bool was_interrupted = std::exchange(is_renewal_unfinished_, true);
  // Clients could not use their sandboxes either.
  if (was_interrupted || !membership().has_lease()) parts_.sandboxes.restart_timers();
  const int64_t deadline = co_await membership().renew(applied_revision_);
  parts_.quotas.set_draining(membership().is_draining());
  // A host can be declared lost within its own lease, if its clock has stood still or the database's has
  // jumped.
  if (was_interrupted || membership().was_lost() || !membership().has_lease()) {
    for (const auto& [id, sandbox] : SandboxMap(parts_.sandboxes.loaded()))
      co_await parts_.sandboxes.drop_if_taken(id);
  }
  is_renewal_unfinished_ = false;
  const auto changes = co_await membership().access_changes_after(applied_revision_);
  gateway_failure = co_await attempt(refresh_gateways(co_await reload_for(changes)));
  if (!gateway_failure && !changes.empty()) applied_revision_ = changes.back().revision;

  membership().grant(deadline);
  for (const auto& [id, sandbox] : parts_.sandboxes.loaded()) {
    if (sandbox->life().guest()) tasks_.spawn(extend_lease_of(sandbox));
  }
}

Task<> Cluster::heartbeat() {
  const auto lock = co_await heartbeat_mutex_.lock();
  std::optional<Error> gateway_failure;
  co_await shield(renew_and_apply(gateway_failure));
  if (gateway_failure) throw Error(*gateway_failure);
}

// A shim sees only the records that have not been shipped yet.
void Cluster::cut_off_if_log_is_full(const std::string& id, uint64_t stored_bytes) {
  const SandboxHandle sandbox =
      stored_bytes >= audit_limit_bytes_ ? parts_.sandboxes.find_loaded(id) : nullptr;
  if (sandbox) tasks_.spawn(refresh_gateways({sandbox}));
}

Task<Cluster::Location> Cluster::locate(Lookup lookup) {
  Registry& sandboxes = parts_.sandboxes;
  // While this host has its lease, nobody can take a sandbox that has a guest.
  if (const auto own = sandboxes.find_loaded(lookup.id_or_name); own && own->record().has_guest())
    co_return Location{.id = lookup.id_or_name, .held = own};
  const auto own_id = membership().own_id();
  const auto status =
      co_await offload_query([&] { return parts_.catalog.find_status(lookup.project, lookup.id_or_name); });
  Location location{status ? status->id : ""};
  if (!status || status->host != own_id) {
    if (const auto& id = status ? status->id : lookup.id_or_name; sandboxes.find_loaded(id))
      co_await sandboxes.drop_if_taken(id);
  }
  if (!status || (!status->host && !lookup.needs_owner)) co_return location;

  std::optional<std::string> host = status->host;
  if (!host && lookup.may_place) {
    const auto record = co_await offload_query([&] { return parts_.catalog.find_sandbox(status->id); });
    if (!record) co_return location;
    const auto has_files = record->is_in_bucket || lookup.refused.contains(record->last_host)
                               ? std::nullopt
                               : membership().find(record->last_host);
    const auto ranked = has_files && has_files->is_live()
                            ? std::vector{*has_files}
                            : membership().rank({record->machine, record->last_host}, lookup.refused);
    if (!ranked.empty()) host = ranked.front().id;
    location.is_placed = true;
    location.has_alternative = record->is_in_bucket && ranked.size() > 1;
  } else if (status->state == SandboxState::suspended) {
    location.has_alternative = std::ranges::any_of(membership().all(), [&](const HostStatus& other) {
      return other.takes_sandboxes() && other.id != host && !lookup.refused.contains(other.id);
    });
  }
  if (host && host != own_id) {
    if (!membership().find(*host) || membership().find(*host)->is_lost) co_await membership().refresh();
    location.host = membership().find(*host);
    if (location.host && location.host->is_lost && !lookup.needs_owner) co_return Location{status->id};
  } else {
    location.held = co_await sandboxes.claim(status->id);
  }
  if (!location.host && !location.held)
    fail(Code::sandbox_moved, "sandbox {} has just gone to another host", status->id);
  co_return location;
}

Task<std::optional<std::string>> Cluster::find_created_under(std::string project, std::string key) {
  const auto request = co_await offload_query([&] { return parts_.catalog.find_request(project, key); });
  co_return request ? std::optional(request->result) : std::nullopt;
}

Task<std::vector<Waiting>> Cluster::list_approvals(std::string project) {
  std::vector<Waiting> all;
  TaskGroup calls(co_await this_executor);
  for (const auto& host : membership().live())
    calls.spawn(append_approvals(membership().peers(), host, project, all));
  co_await calls.run_with(calls.drain());
  std::ranges::sort(all, {}, [](const Waiting& waiting) { return waiting.approval.asked_at; });
  co_return all;
}

Task<> Cluster::remove_sandbox(Actor actor, std::string id) {
  const Location location = co_await locate({.project = actor.project, .id_or_name = id, .may_place = false});
  if (location.held) co_await location.held->remove(actor);
  if (location.host)
    co_await membership().peers().call(*location.host, peer::RemoveSandbox{actor.project, id, actor.name});
}

Task<> Cluster::remove_own_sandbox(Actor actor, std::string id) {
  const Location location = co_await locate({.project = actor.project, .id_or_name = id, .may_place = false});
  if (location.host) fail(Code::sandbox_moved, "sandbox {} has just gone to another host", id);
  if (location.held) co_await location.held->remove(actor);
}

Task<ResourceFigures> Cluster::measure(SandboxRecord sandbox) {
  ResourceFigures figures;
  const auto host = membership().find(sandbox.host.value_or(""));
  if (!host) co_return figures;
  if (const auto error = co_await attempt(
          store_result(with_timeout(5s, "the host " + host->name,
                                    membership().peers().call(*host, peer::Measure{sandbox.id})),
                       figures)))
    figures.error = error->what();
  co_return figures;
}

}  // namespace airlock::service
