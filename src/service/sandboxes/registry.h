// The sandboxes that exist: it finds and lists them, looks after each until it is removed, and takes them
// over from an earlier daemon.
//
// A sandbox is "loaded" while it has an object here, with coroutines that look after it. A suspended one that
// nobody holds is unloaded after a minute, and is then only a row of the catalog until someone finds it.
//
// In a cluster, a host loads only the sandboxes that it owns, and releases one as soon as any host could wake
// it. Finding another host's sandbox, or nobody's, gives a copy that cannot be changed.
#pragma once

#include "service/egress/approvals.h"
#include "service/snapshots/snapshots.h"

namespace airlock::service {

struct SandboxFilter {
  std::optional<SandboxState> state;
  LabelFilter labels;
  bool skip_suspended = false;
  bool newest_first = false;
};

class Registry {
 public:
  Registry(node::Node& node, SandboxStore& store, const GatewaySettings& gateway_settings,
           Approvals& approvals, Snapshots& snapshots, Quotas& quotas, Executor executor)
      : node_(node),
        store_(store),
        gateway_settings_(gateway_settings),
        approvals_(approvals),
        snapshots_(snapshots),
        quotas_(quotas),
        supervisors_(std::move(executor)) {}

  // Starts a sandbox that has been planned and admitted. `pooled`, if there is one, is a guest that has
  // started from `launch_spec` already. If this throws, nothing is left.
  Task<SandboxHandle> add(Actor actor, SandboxRecord record, Quotas::Claim claim,
                          std::optional<RequestRecord> request, node::LaunchSpec launch_spec,
                          std::unique_ptr<node::Guest> pooled);

  // The same for a record that is suspended and in the bucket, which another host then starts. It gives a
  // copy.
  Task<SandboxHandle> add_elsewhere(Actor actor, SandboxRecord record);

  Task<SandboxHandle> find(std::string project, std::string id_or_name);
  // In any project. Null if there is none.
  Task<SandboxHandle> find_by_id(std::string id);
  // The same among the loaded ones, which include all that have a guest.
  SandboxHandle find_loaded(const std::string& id) const;
  // Null if no create has had this key. Throws if that was another request, or if its sandbox has been
  // removed.
  Task<SandboxHandle> find_created_under(std::string project, Idempotency idempotency);
  const SandboxMap& loaded() const { return sandboxes_; }
  // By id, the access tokens of the unloaded sandboxes that a request with that token would wake.
  const StringMap& wake_tokens() const { return wake_tokens_; }
  struct Listed {
    SandboxView sandbox;
    int64_t cursor = 0;
  };
  // Oldest first. Neither this nor statuses() loads a sandbox.
  Task<Page<Listed>> list(std::string project, SandboxFilter filter, PageRequest page);
  Task<Page<Listed>> list_all(std::string project, SandboxFilter filter = {}) {
    return list(std::move(project), std::move(filter), {.limit = SIZE_MAX});
  }
  // Those of every project, in the states that users are shown.
  Task<std::vector<store::SandboxStatus>> statuses();
  // The same as counts, by project and state.
  Task<std::map<std::pair<std::string, SandboxState>, uint64_t>> count();

  // The id that names a sandbox's log, also once the sandbox has been removed. Otherwise `living` is given
  // it.
  Task<std::string> find_audit_log(std::string project, std::string id_or_name, SandboxHandle& living);

  // Finds the sandboxes that an earlier daemon left running, clears away what it left half done, and counts
  // them against their quotas.
  Task<> recover();
  // Starts the leases of those sandboxes anew. Call it once their clients can reach the daemon again.
  void renew_leases();
  // Starts their idle times anew as well, for a time in which the cluster's database kept their clients away.
  void restart_timers();
  // Keeps every lease from running out from now on. Call it before clients are cut off.
  void hold_leases();
  // For a host that is about to shut down: has shims wait for suspend_all(), even if they get a SIGTERM.
  Task<> announce_suspends();
  // The client of a leased sandbox that is still attached would take a suspend for the end of its job.
  enum class Leased : uint8_t { suspend, leave_running };
  // Throws, naming the sandboxes that could not be suspended.
  Task<> suspend_all(Leased leased);
  // These are for a cluster. The first makes the sandbox this host's unless it is another's, and then returns
  // null.
  Task<SandboxHandle> claim(std::string id);
  // Lets go of a loaded sandbox if another host has taken it.
  Task<> drop_if_taken(std::string id);
  // Ends and removes what this host has of sandboxes that are not its own, and loads those that are.
  Task<> tidy_up();

  // Lets go of all sandboxes, which run on.
  Task<> shut_down();

 private:
  // A sandbox that is due for removal within this time is kept loaded, so that its own timer is exact.
  static constexpr Duration kLoadAhead = 3min;
  // The registry's map and the sandbox's supervisor.
  static constexpr long kOwnHandles = 2;

  SandboxHandle insert(const SandboxRecord& record, Quotas::Claim claim);
  Task<> supervise(SandboxHandle sandbox);
  Task<SandboxView> view_of(const store::SandboxStatus& status, const SandboxFilter& filter);
  Task<> unload_when_unused(const SandboxHandle& sandbox);
  Task<> release_when_unused(const SandboxHandle& sandbox);
  bool waits_for_its_host(const SandboxRecord& sandbox) const;
  Task<> claim_when_due(std::string id);
  Task<> finish_removal(std::string id);
  // These need the lock on loading.
  SandboxHandle load(const SandboxRecord& record);
  Task<> wait_until_unloaded(const std::string& id);
  Task<> drop_unless_own(const std::string& id);
  Task<bool> tidy_up_folder(const std::string& id);
  SandboxHandle copy_of(SandboxRecord record);
  Task<> record_create(const Actor& actor, const SandboxRecord& record);
  Task<> load_those_due();
  Task<> recover_one(SandboxHandle sandbox, std::optional<Error>& failure);
  Task<> prune_audit_logs();

  node::Node& node_;
  SandboxStore& store_;
  const GatewaySettings& gateway_settings_;
  Approvals& approvals_;
  Snapshots& snapshots_;
  Quotas& quotas_;
  SandboxMap sandboxes_;
  KeyedMutex load_mutexes_;  // By id.
  Condition one_unloaded_;
  StringMap wake_tokens_;
  std::vector<Lease::Hold> held_leases_;
  TaskGroup supervisors_;
};

}  // namespace airlock::service
