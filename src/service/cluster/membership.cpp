#include "service/cluster/membership.h"

#include "service/cluster/peer_calls.h"
#include "service/egress/authority.h"

namespace airlock::service {
namespace {

// How long a call waits for a host that may be down, where it can do without that host.
constexpr Duration kBriefTimeout = 3s;
// A daemon that was stopped in good order, as for an upgrade, is waited for at least this long.
constexpr Duration kLongestRestart = 10min;

Duration loss_delay(Duration lease) { return lease * 3 / 2; }

template <class Call>
Task<> call_all_briefly(Peers& peers, std::vector<HostStatus> hosts, std::string action, Call request) {
  TaskGroup calls(co_await this_executor);
  for (const auto& host : hosts)
    calls.spawn(discard_result(try_to(fmt::format("have the host {} {}", host.name, action),
                                      with_timeout(kBriefTimeout, "its answer", peers.call(host, request)))));
  co_await calls.run_with(calls.drain());
}

}  // namespace

Membership::Membership(const ClusterOptions& options, std::string own_id)
    : options_(options),
      catalog_(options.storage->catalog()),
      table_(catalog_.database()),
      lease_catalog_(std::make_shared<store::PostgresDatabase>(options.storage->options().database, 1),
                     std::nullopt),
      own_{std::move(own_id), options.name, options.address, AIRLOCK_VERSION},
      peers_(load_or_create_root(catalog_, options.storage->vault(), "peer_authority"), own_.id),
      hosts_(table_.all()) {
  if (const auto twin = find(own_.id); twin && twin->is_live() && twin->address != own_.address)
    fail(Code::wrong_state,
         "a daemon at {} has this state folder's identity, {}. If this folder is a copy of that host's, "
         "start with a new one. If this host's address has changed, try again in {} s",
         twin->address, own_.id, options.lease / 1s);
}

Task<int64_t> Membership::renew(int64_t applied_revision) {
  // Before it is sent, so that the lease ends here no later than it does in the database.
  const int64_t sent_at = boot_clock_ms();
  std::tie(was_lost_, hosts_) = co_await offload(
      [&, record = own_] {
        const bool was_lost =
            lease_table_.renew(record, {options_.lease, loss_delay(options_.lease), applied_revision});
        return std::pair(was_lost, lease_table_.all());
      },
      ThreadPool::lease);
  refreshed_.notify_all();
  if (boot_clock_ms() - std::exchange(last_renewed_, sent_at) > options_.lease.count() / 2)
    connected_since_ = boot_clock_ms();
  co_return sent_at + options_.lease.count();
}

Task<std::vector<store::AccessChange>> Membership::access_changes_after(int64_t revision) {
  return offload([this, revision] { return lease_catalog_.access_changes_after(revision); },
                 ThreadPool::lease);
}

bool Membership::may_declare_hosts_lost() const {
  return last_renewed_ - connected_since_ >= loss_delay(options_.lease).count();
}

// With no guests there is nothing to fence, so no revocation need wait for this host.
Task<> Membership::leave(bool has_guests, int64_t applied_revision) {
  own_.is_serving = false;
  const store::HostTable::Renewal last{has_guests ? options_.lease : 0ms,
                                       std::max(kLongestRestart, loss_delay(options_.lease)),
                                       applied_revision};
  co_await offload([&] { lease_table_.renew(own_, last); }, ThreadPool::lease);
}

Task<> Membership::refresh() {
  const uint64_t reading = ++readings_begun_;
  auto hosts = co_await offload_query([&] { return table_.all(); });
  // An older reading that ends later could call a host lost which has come back.
  if (reading < latest_reading_) co_return;
  latest_reading_ = reading;
  hosts_ = std::move(hosts);
  refreshed_.notify_all();
}

std::vector<HostStatus> Membership::live() const {
  std::vector<HostStatus> hosts = hosts_;
  std::erase_if(hosts, std::not_fn(&HostStatus::is_live));
  return hosts;
}

std::optional<HostStatus> Membership::find(const std::string& id) const {
  const auto found = std::ranges::find(hosts_, id, &HostStatus::id);
  return found != hosts_.end() ? std::optional(*found) : std::nullopt;
}

// Hosts may disagree for a moment, so its work must be safe to do twice.
bool Membership::is_caretaker() const {
  auto first = std::ranges::find_if(hosts_, &HostStatus::takes_sandboxes);
  if (first == hosts_.end()) first = std::ranges::find_if(hosts_, &HostStatus::is_live);
  return has_lease() && first != hosts_.end() && first->id == own_.id;
}

bool Membership::is_draining() const { return find(own_.id).value_or(HostStatus()).is_draining; }

std::vector<HostStatus> Membership::rank(const PlacementWish& wish, const std::set<std::string>& except) {
  auto ranked = rank_hosts(hosts_, wish, random_);
  std::erase_if(ranked, [&](const HostStatus& host) { return except.contains(host.id); });
  if (!ranked.empty() && !wish.sticky_key)
    ++std::ranges::find(hosts_, ranked.front().id, &HostStatus::id)->guests;
  return ranked;
}

Task<> Membership::fail_when_lost(std::string id) {
  const auto is_lost = [&](const HostStatus& host) { return host.id == id && host.is_lost; };
  while (std::ranges::none_of(hosts_, is_lost)) co_await refreshed_.wait();
  fail(Code::unavailable, "the host {} is lost", find(id)->name);
}

Task<> Membership::announce_change() {
  co_await try_to("list the hosts", refresh());
  co_await call_all_briefly(peers_, live(), "apply a change", peer::ApplyChanges{});
}

Task<> Membership::gather_audit_records(std::string project) {
  co_await call_all_briefly(peers_, live(), "store its audit records", peer::ShipAuditRecords{project});
}

// Throws only what the host itself has answered.
Task<> Membership::ask_to_apply(HostStatus host) {
  for (;; co_await sleep_for(500ms)) {
    const auto error = co_await attempt(discard_result(peers_.call(host, peer::ApplyChanges{})));
    if (!error) co_return;
    if (error->code() != Code::not_ready && error->code() != Code::unavailable) throw Error(*error);
  }
}

Task<> Membership::poll_until_applied(std::string id, int64_t revision) {
  for (;;) {
    const auto host = find(id);
    if (!host || !host->has_lease || host->applied_revision >= revision) co_return;
    co_await sleep_for(500ms);
    co_await refresh();
  }
}

Task<> Membership::wait_for_host(HostStatus host, int64_t revision, std::optional<Error>& failure) {
  const auto error = co_await attempt(
      with_timeout(2 * options_.lease, "its answer",
                   discard_result(race(poll_until_applied(host.id, revision), ask_to_apply(host)))));
  if (error)
    failure =
        Error(Code::unreachable, fmt::format("the change is stored, but the host {} has not applied it: {}",
                                             host.name, error->what()));
}

Task<> Membership::wait_until_applied() {
  const int64_t revision = co_await offload_query([&] { return catalog_.access_revision(); });
  // A host that has no lease now reads the change before it next grants one to its guests.
  co_await refresh();
  std::optional<Error> failure;
  TaskGroup waits(co_await this_executor);
  for (const auto& host : hosts_) {
    if (host.has_lease) waits.spawn(wait_for_host(host, revision, failure));
  }
  co_await waits.run_with(waits.drain());
  if (failure) throw Error(*failure);
}

// The old owner's next change fails, since the row's revision has moved on. So at most one host gives it a
// network.
Task<bool> Membership::take_from_owner(std::string id) {
  return offload_query([this, id] {
    const auto record = catalog_.find_sandbox(id);
    const bool is_free = record && record->is_in_bucket && !record->remove_on_disconnect;
    if (is_free && record->host) catalog_.release_sandbox(*record);
    return is_free;
  });
}

Task<> Membership::wake_elsewhere(std::string id, Cause cause) {
  Error last(Code::host_full, "no other host of the cluster takes sandboxes");
  std::set<std::string> refused{own_.id};
  co_await refresh();
  for (size_t tries = 0; tries < 4 + hosts_.size(); ++tries) {
    const auto record = co_await offload_query([&] { return catalog_.find_sandbox(id); });
    // A client may have woken it, or removed it.
    if (!record || record->state != SandboxState::suspended) co_return;
    auto host = record->host && !refused.contains(*record->host) ? find(*record->host) : std::nullopt;
    if (!host) {
      co_await take_from_owner(id);
      const auto ranked = rank({record->machine}, refused);
      if (ranked.empty()) break;
      host = ranked.front();
    }
    const auto error = co_await attempt(discard_result(
        race(discard_result(peers_.call(*host, peer::Wake{id, cause})), fail_when_lost(host->id))));
    if (!error) co_return;
    last = *error;
    if (error->code() != Code::sandbox_moved) refused.insert(host->id);
    if (error->code() == Code::quota_exceeded) break;
  }
  co_await take_from_owner(id);
  throw Error(last);
}

Task<> Membership::save_volume_on(std::string host, std::string project, std::string volume, Cause cause) {
  const HostStatus status = find(host).value();
  co_await race(discard_result(peers_.call(status, peer::SaveVolume{project, volume, cause})),
                fail_when_lost(host));
}

}  // namespace airlock::service
