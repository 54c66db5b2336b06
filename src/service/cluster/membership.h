// This host's place in its cluster: its lease, what it knows of the other hosts, and what it asks of them.
// This is for the event loop.
#pragma once

#include <atomic>

#include "service/cluster/hosts.h"
#include "service/cluster/peers.h"
#include "service/cluster/placement.h"
#include "store/catalog/host_table.h"
#include "store/shared_storage.h"

namespace airlock::service {

// The operator's choices for a host of a cluster.
struct ClusterOptions {
  store::SharedStorage* storage = nullptr;  // Null on a single host.
  std::string address;
  std::string name;
  Duration lease = 60s;
  Duration keep_unused = 24h;
};

class Membership final : public Hosts {
 public:
  // Blocks. Throws if another daemon has this identity.
  Membership(const ClusterOptions& options, std::string own_id);

  std::optional<std::string> own_id() const override { return own_.id; }
  std::optional<int64_t> lease_deadline() const override { return deadline_.load(); }
  bool is_caretaker() const override;
  bool is_draining() const override;
  bool is_live(const std::string& id) const override { return find(id).value_or(HostStatus()).is_live(); }
  Task<> announce_change() override;
  Task<> wait_until_applied() override;
  Task<> gather_audit_records(std::string project) override;
  Task<> wake_elsewhere(std::string id, Cause cause) override;
  Task<> save_volume_on(std::string host, std::string project, std::string volume, Cause cause) override;

  const ClusterOptions& options() const { return options_; }
  Duration renewal_interval() const { return options_.lease / 12; }
  // What the next renewal says of this host.
  HostRecord& own_record() { return own_; }
  // Returns the deadline that guests may be given, once the changes that were stored before it have been
  // applied.
  Task<int64_t> renew(int64_t applied_revision);
  // Whether the last renewal found that another host had declared this one lost.
  bool was_lost() const { return was_lost_; }
  Task<std::vector<store::AccessChange>> access_changes_after(int64_t revision);
  void grant(int64_t deadline) { deadline_ = deadline; }
  bool has_lease() const { return boot_clock_ms() < deadline_; }
  // After an outage of the database, every host gets the time to come back before any is declared lost.
  bool may_declare_hosts_lost() const;
  // The last renewal of a daemon that is stopping.
  Task<> leave(bool has_guests, int64_t applied_revision);

  // As of the last renewal or refresh.
  const std::vector<HostStatus>& all() const { return hosts_; }
  std::vector<HostStatus> live() const;
  std::optional<HostStatus> find(const std::string& id) const;
  Task<> refresh();
  // It counts a sandbox against the first of them, until that host's next renewal says more.
  std::vector<HostStatus> rank(const PlacementWish& wish, const std::set<std::string>& except = {});
  // Throws `unavailable` once that host has been declared lost, and never returns.
  Task<> fail_when_lost(std::string id);
  // Takes a suspended sandbox that is in the bucket from a host that cannot wake it. Returns whether it is
  // nobody's now.
  Task<bool> take_from_owner(std::string id);

  Peers& peers() { return peers_; }
  store::HostTable& table() { return table_; }

 private:
  Task<> wait_for_host(HostStatus host, int64_t revision, std::optional<Error>& failure);
  Task<> ask_to_apply(HostStatus host);
  Task<> poll_until_applied(std::string id, int64_t revision);

  ClusterOptions options_;
  store::Catalog& catalog_;
  store::HostTable table_;
  // Renewals have a connection of their own, so that they never wait behind other work.
  store::Catalog lease_catalog_;
  store::HostTable lease_table_{lease_catalog_.database()};
  HostRecord own_;
  Peers peers_;
  std::atomic<int64_t> deadline_ = 0;
  bool was_lost_ = false;
  int64_t last_renewed_ = 0;
  int64_t connected_since_ = 0;
  std::vector<HostStatus> hosts_;
  uint64_t readings_begun_ = 0;
  uint64_t latest_reading_ = 0;  // The one that `hosts_` is from.
  Condition refreshed_;
  std::mt19937 random_{std::random_device()()};
};

}  // namespace airlock::service
