// All the sandboxes of this host: making, finding and removing them, and what concerns several at once.
#pragma once

#include <set>
#include <variant>

#include "sandbox/approvals.h"
#include "sandbox/pool.h"
#include "sandbox/secret_keeper.h"
#include "sandbox/snapshots.h"
#include "sandbox/templates.h"

namespace airlock::sandbox {

// What a sandbox has of its own. What is absent is inherited, or has its default.
struct SandboxOverrides {
  std::optional<std::string> name;
  StringMap labels;  // Over the inherited ones.
  LifetimeChange lifetime;
  std::optional<policy::Spec> policy;  // In place of the inherited one. The rest then adds to it.
  // `allow` and `secrets` replace the inherited ones. The three fields after them add to what is inherited.
  std::optional<std::vector<policy::Entry>> allow;
  std::optional<std::vector<BindingSpec>> secrets;
  policy::Rules ask;
  policy::Rules deny;
  bool allow_provider_tools = false;
  Lifecycle::Edit finish;  // For what a front end keeps in the record. It is no part of the REST API.
};
BOOST_DESCRIBE_STRUCT(SandboxOverrides, (),
                      (name, labels, lifetime, policy, allow, secrets, ask, deny, allow_provider_tools))

struct CreateSpec {
  std::string source = store::kBaseTemplate;  // A template or a snapshot.
  SandboxOverrides overrides;
  StringMap env;
  std::optional<std::string> workdir;
  std::optional<uint32_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;
  bool cold = false;
  bool remove_on_disconnect = false;
  int64_t lease_ms = 0;
  Templates::Hold draft;  // In place of `source`, for one that may have no name.
};

struct SandboxFilter {
  std::optional<store::SandboxState> state;
  store::LabelFilter labels;
};

class Service {
 public:
  using Handle = std::shared_ptr<Sandbox>;
  using ForkResult = std::variant<Handle, Error>;

  Service(Host& host, size_t pool_size, Executor executor);

  // Finds the sandboxes that an earlier daemon left running, and clears away what it left half done.
  Task<> recover();
  // Starts the leases of those sandboxes anew. Call it once their clients can reach the daemon again.
  void renew_leases();
  // Keeps every lease from running out from now on. Call it before clients are cut off.
  void hold_leases();
  // Both are for a host that is about to shut down. The first has shims wait for the second, even if they get
  // a SIGTERM of their own. The second throws, naming the sandboxes that could not be suspended.
  Task<> announce_suspends();
  // `spare_leased` leaves those of attached jobs, whose clients would take a suspend for their end.
  Task<> suspend_all(bool spare_leased = false);
  // Lets go of all sandboxes, which run on.
  Task<> shut_down();

  // Returns once a command can run. If it throws, nothing is left.
  Task<Handle> create(Actor actor, CreateSpec spec, std::optional<Idempotency> idempotency = {});
  // Throws what a create would, for these.
  Task<> check_overrides(Actor actor, SandboxOverrides overrides);
  // Makes each child from one capture. It throws if none could be tried, and otherwise has a result for each.
  Task<std::vector<ForkResult>> fork(Actor actor, Handle parent, std::vector<SandboxOverrides> children);
  Task<> roll_back(Handle sandbox, std::string snapshot, bool cold);

  // With no spec it is lifted. When it returns, nothing that it forbids still moves.
  Task<> set_ceiling(Actor actor, std::optional<policy::Spec> spec);

  Task<Handle> find(std::string project, std::string id_or_name);
  // In any project. Null if there is none.
  Handle find_by_id(const std::string& id) const;
  const Sandboxes& all() const { return sandboxes_; }
  struct Listed {
    Handle sandbox;
    int64_t cursor = 0;
  };
  // Oldest first. It reads no stored record, so its cost does not depend on their sizes.
  Task<store::Page<Listed>> list(std::string project, SandboxFilter filter, store::PageRequest page);

  // The id that names a sandbox's log, also once that is removed. `living` is given the sandbox, if it has
  // not.
  Task<std::string> find_audit_log(std::string project, std::string id_or_name, Handle& living);

  Templates& templates() { return templates_; }
  Pool& pool() { return pool_; }
  Snapshots& snapshots() { return snapshots_; }
  SecretKeeper& secrets() { return secrets_; }
  Approvals& approvals() { return approvals_; }

 private:
  struct PendingCreate {
    Actor actor;
    store::SandboxRecord record;
    Quotas::Claim claim;
    std::optional<store::RequestRecord> request;
    Handle sandbox;
  };

  Task<store::SandboxRecord> with_overrides(const Actor& actor, store::SandboxRecord record,
                                            SandboxOverrides overrides);
  Task<Handle> find_earlier(const store::RequestRecord& request, const Idempotency& idempotency);
  Task<> create_from_template(PendingCreate& pending, const CreateSpec& spec);
  Task<> create_from_snapshot(PendingCreate& pending, const CreateSpec& spec,
                              const store::SnapshotRecord& snapshot, const Path& folder);
  Task<> fork_from(Path folder, const Actor& actor, Sandbox& parent,
                   const std::vector<SandboxOverrides>& children, Quotas::Claim& room,
                   std::vector<ForkResult>& results);
  Task<> start_child(PendingCreate pending, const LaunchSpec& launch_spec, ForkResult& result);
  Task<> start(PendingCreate& pending, LaunchSpec launch_spec, std::unique_ptr<Instance> pooled = {});
  Task<> apply_ceiling(const Actor& actor, const std::optional<policy::Spec>& spec);
  Task<> supervise(Handle sandbox);
  Task<> recover_one(Handle sandbox, std::optional<Error>& failure);
  Task<> prune_audit_logs();

  Host& host_;
  Templates templates_;
  Pool pool_;
  Snapshots snapshots_;
  Sandboxes sandboxes_;
  SecretKeeper secrets_;
  Approvals approvals_;
  std::set<std::pair<std::string, std::string>> keys_in_use_;  // By project.
  Condition key_released_;
  std::vector<Lease::Hold> held_leases_;
  TaskGroup supervisors_;
};

}  // namespace airlock::sandbox
