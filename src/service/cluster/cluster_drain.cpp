// The part of Cluster that moves a host's sandboxes to the others.
#include "service/cluster/cluster.h"
#include "service/cluster/peer_calls.h"

namespace airlock::service {
namespace {

constexpr size_t kMovesAtOnce = 4;
// For sandboxes that were admitted before the drain, and are still being made.
constexpr Duration kLongestStart = 2min;

}  // namespace

Task<HostStatus> Cluster::set_draining(const Actor& actor, const std::string& name, bool is_draining) {
  co_await membership().refresh();
  std::vector<HostStatus> hosts = membership().all();
  std::erase_if(hosts, [&](const HostStatus& host) { return host.id != name && host.name != name; });
  // A new host can take the name of one that has gone.
  if (std::ranges::any_of(hosts, &HostStatus::is_live))
    std::erase_if(hosts, std::not_fn(&HostStatus::is_live));
  if (hosts.empty())
    fail(Code::host_not_found, "there is no host {}: airlock host ls shows those that exist", quote(name));
  if (hosts.size() > 1)
    fail(Code::invalid_request, "several hosts are named {}: give the id that airlock host ls shows",
         quote(name));
  const HostStatus host = hosts.front();
  co_await offload_query([&] { membership().table().set_draining(host.id, is_draining); });
  co_await parts_.audit.append(kDefaultProject, {""},
                               actor.audit_record(AuditKind::host, is_draining ? "drain" : "undrain",
                                                  json::object{{"host", host.id}, {"name", host.name}}));
  co_await membership().announce_change();
  co_return host;
}

Task<api::Drained> Cluster::drain(Actor actor, std::string host) {
  const HostStatus found = co_await set_draining(actor, host, true);
  api::Drained result;
  co_await race(store_result(membership().peers().call(found, peer::Evacuate{actor.name}), result),
                membership().fail_when_lost(found.id));
  co_return result;
}

Task<> Cluster::undrain(Actor actor, std::string host) { co_await set_draining(actor, host, false); }

Task<> Cluster::move_away(SandboxHandle sandbox, Cause cause, api::Drained& result) {
  const std::string id = sandbox->record().id;
  std::optional<Error> error = co_await attempt(sandbox->wait_for_pending_changes());
  const bool was_running = sandbox->record().state == SandboxState::running;
  if (sandbox->record().remove_on_disconnect)
    error = Error(Code::wrong_state, "it lasts only as long as its client's connection to this host");
  if (!error) error = co_await attempt(sandbox->life().evacuate(cause));
  if (error) {
    if (!sandbox->is_removed() && sandbox->is_owned()) result.left.push_back({id, error->what()});
    co_return;
  }
  const bool has_moved = was_running && co_await try_to(fmt::format("wake {} on another host", id),
                                                        membership().wake_elsewhere(id, cause));
  (has_moved ? result.moved : result.suspended).push_back(id);
}

Task<api::Drained> Cluster::evacuate(std::string actor) {
  const auto lock = co_await evacuation_mutex_.lock();
  co_await try_to("renew this host's lease", heartbeat());
  // Unlike the renewal, this must not fail unnoticed: it tells this host that it is being drained.
  co_await membership().refresh();
  const Cause cause{CauseKind::drain, "its host was drained", actor};
  api::Drained result;
  std::set<std::string> tried;
  for (const auto begun = SteadyClock::now(); membership().is_draining();) {
    TaskGroup moves(co_await this_executor);
    const size_t tried_before = tried.size();
    uint64_t guests_left = 0;
    for (const auto& [id, sandbox] : SandboxMap(parts_.sandboxes.loaded())) {
      guests_left += footprint_of(sandbox->record()).guests;
      if (!tried.insert(id).second) continue;
      co_await moves.drain(kMovesAtOnce - 1);
      moves.spawn(move_away(sandbox, cause, result));
    }
    co_await moves.drain();
    if (tried.size() > tried_before) continue;
    if (parts_.quotas.guest_count() <= guests_left || elapsed_since(begun) > kLongestStart) break;
    co_await sleep_for(100ms);
  }
  if (!membership().is_draining())
    fail(Code::wrong_state, "the host was undrained before its drain had finished");
  co_await try_to("store the audit logs", parts_.audit.ship_all());
  co_await try_to("renew this host's lease", heartbeat());
  co_return result;
}

Task<> Cluster::wake(std::string id, Cause cause) {
  const SandboxHandle sandbox = co_await parts_.sandboxes.claim(id);
  if (!sandbox) fail(Code::sandbox_moved, "sandbox {} has just gone to another host", id);
  const auto activity = sandbox->keep_awake();
  co_await sandbox->life().resume(cause);
}

}  // namespace airlock::service
