// What a daemon does because it is one of many: it keeps its lease, applies what other hosts have changed,
// recovers from their loss, and moves its sandboxes away when it is drained. This is for the event loop.
#pragma once

#include "api/cluster.h"
#include "service/cluster/membership.h"
#include "service/cluster/shared_audit_logs.h"
#include "service/sandboxes/registry.h"
#include "service/tenancy/sessions.h"

namespace airlock::service {

class Cluster {
 public:
  struct Parts {
    Membership& membership;
    store::Catalog& catalog;
    store::HostSettings& host_settings;
    store::BucketArtifacts& artifacts;
    SharedAuditLogs& audit;
    node::Node& node;
    Registry& sandboxes;
    Approvals& approvals;
    Keys& keys;
    Sessions& sessions;
    Projects& projects;
    Quotas& quotas;
    Events& events;
  };

  Cluster(const Parts& parts, uint64_t audit_limit_bytes, const Executor& executor);

  // Takes a lease. Call it before the sandboxes are recovered.
  Task<> join();
  // Begins the work in the background.
  Task<> start();
  // Tells the other hosts that this one takes calls.
  Task<> announce_serving();
  Task<> shut_down();

  Membership& membership() { return parts_.membership; }
  // Renews the lease and applies the latest changes. Throws, naming them, if some gateways have not taken
  // those.
  Task<> heartbeat();

  // Where a call for a sandbox has to go.
  struct Location {
    std::string id;                  // Empty if there is no such sandbox.
    std::optional<HostStatus> host;  // Empty for this host.
    SandboxHandle held;              // Keeps it on this host meanwhile.
    bool is_placed = false;          // It had no owner, and `host` is only the best choice.
    bool has_alternative = false;    // Another host could wake it, if this one refuses.
  };
  struct Lookup {
    std::optional<std::string> project;  // Without one, only an id is found.
    std::string id_or_name;
    bool needs_owner = true;        // If not, any host can answer for a sandbox that has none.
    bool may_place = true;          // If not, a sandbox that has no owner is claimed here.
    std::set<std::string> refused;  // Hosts.
  };
  Task<Location> locate(Lookup lookup);
  // The id of the sandbox that was made under that idempotency key, if any.
  Task<std::optional<std::string>> find_created_under(std::string project, std::string key);
  // Tells other hosts for a while that this one can start that template quickly.
  void note_warm(const std::string& source);

  // Both take a host's id or name, and throw host_not_found.
  Task<api::Drained> drain(Actor actor, std::string host);
  Task<> undrain(Actor actor, std::string host);
  // This host's part of a drain.
  Task<api::Drained> evacuate(std::string actor);
  Task<> wake(std::string id, Cause cause);

  // Those of all hosts that answer, oldest first.
  Task<std::vector<Waiting>> list_approvals(std::string project);
  // For a sandbox that another host owns.
  Task<ResourceFigures> measure(SandboxRecord sandbox);
  // Has its owner remove a sandbox, unless that has been done already.
  Task<> remove_sandbox(Actor actor, std::string id);
  // The owner's part of that.
  Task<> remove_own_sandbox(Actor actor, std::string id);

 private:
  Task<> keep_lease();
  Task<> renew_and_apply(std::optional<Error>& gateway_failure);
  // Returns the sandboxes whose gateways the changes concern.
  Task<std::vector<SandboxHandle>> reload_for(const std::vector<store::AccessChange>& changes);
  void describe_this_host();
  void cut_off_if_log_is_full(const std::string& id, uint64_t stored_bytes);

  Task<> recover_lost_hosts();
  Task<> take_from_lost_host(const HostStatus& host, SandboxRecord sandbox);
  Task<> tidy_up();
  Task<> collect();

  Task<HostStatus> set_draining(const Actor& actor, const std::string& name, bool is_draining);
  Task<> move_away(SandboxHandle sandbox, Cause cause, api::Drained& result);

  Parts parts_;
  uint64_t audit_limit_bytes_;
  AsyncMutex heartbeat_mutex_;
  AsyncMutex evacuation_mutex_;
  int64_t applied_revision_ = 0;
  std::map<std::string, SteadyClock::time_point> warm_sources_;
  std::set<std::pair<std::string, int64_t>> recovered_hosts_;  // With the time of their last renewal.
  bool has_joined_ = false;
  bool is_renewal_unfinished_ = false;
  TaskGroup tasks_;
};

// What stands for a template or a snapshot in HostRecord::warm_sources.
std::string warm_source_name(const std::string& project, const std::string& name);

}  // namespace airlock::service
