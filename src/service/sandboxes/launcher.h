// Starts guests for new sandboxes, forks and rollbacks. A create is planned (plan.h), then admitted against
// the quotas, and then launched.
#pragma once

#include <set>
#include <variant>

#include "node/pool/pool.h"
#include "service/sandboxes/plan.h"
#include "service/sandboxes/registry.h"
#include "service/snapshots/snapshots.h"
#include "service/templates/templates.h"
#include "service/volumes/volumes.h"

namespace airlock::service {

// A rollback, or a create from a snapshot, can boot the snapshot's disk without its memory.
enum class SnapshotUse : uint8_t { restore, cold_boot };

class Launcher {
 public:
  using ForkResult = std::variant<SandboxHandle, Error>;

  Launcher(Registry& sandboxes, node::Node& node, node::Pool& pool, Templates& templates,
           Snapshots& snapshots, Volumes& volumes, Policies& policies, Quotas& quotas, Hosts& hosts)
      : sandboxes_(sandboxes),
        node_(node),
        pool_(pool),
        templates_(templates),
        snapshots_(snapshots),
        volumes_(volumes),
        policies_(policies),
        quotas_(quotas),
        hosts_(hosts) {}

  // Returns once a command can run. If it throws, nothing is left.
  Task<SandboxHandle> create(Actor actor, CreateSpec spec, std::optional<Idempotency> idempotency = {});
  // Throws what a create with these overrides would.
  Task<> check_overrides(Actor actor, SandboxOverrides overrides);
  // Makes each child from one capture. It throws if none could be tried, and otherwise has a result for each.
  // In a cluster, the children that this host has no room for go to others.
  Task<std::vector<ForkResult>> fork(Actor actor, SandboxHandle parent,
                                     std::vector<SandboxOverrides> children);
  Task<> roll_back(Actor actor, SandboxHandle sandbox, std::string snapshot, SnapshotUse use);

 private:
  struct PendingCreate {
    Actor actor;
    SandboxRecord record;
    Quotas::Claim claim;
    std::optional<RequestRecord> request;
    SandboxHandle sandbox;
  };

  Task<Grant> look_up_policy(const Actor& actor, const SandboxOverrides& overrides);
  Task<SandboxHandle> create_new(const Actor& actor, const CreateSpec& spec,
                                 const std::optional<Idempotency>& idempotency);
  Task<> create_from_template(PendingCreate& pending, const CreateSpec& spec);
  Task<> create_from_snapshot(PendingCreate& pending, const CreateSpec& spec, const SnapshotRecord& snapshot,
                              const Path& folder);
  Task<> fork_from(Path folder, const Actor& actor, Sandbox& parent,
                   const std::vector<SandboxOverrides>& children, size_t count_here, Quotas::Claim& room,
                   std::vector<ForkResult>& results);
  // For the children that this host has no room for. `results` has a place for each of `records`.
  Task<> fork_elsewhere(const Path& folder, const Actor& actor, const Lifecycle::Capture& taken,
                        std::span<SandboxRecord> records, std::span<ForkResult> results);
  Task<> launch_child_elsewhere(const Actor& actor, SandboxRecord record, ForkResult& result);
  Task<> launch_child(PendingCreate pending, const node::LaunchSpec& launch_spec, ForkResult& result);
  // For a sandbox that is not a fork's child, and so gets its volumes from their store.
  Task<> attach_and_launch(PendingCreate& pending, node::LaunchSpec launch_spec,
                           std::unique_ptr<node::Guest> pooled = {});
  Task<> gather_and_launch(Path folder, PendingCreate& pending, const node::LaunchSpec& launch_spec);
  Task<> launch(PendingCreate& pending, node::LaunchSpec launch_spec,
                std::unique_ptr<node::Guest> pooled = {});

  Registry& sandboxes_;
  node::Node& node_;
  node::Pool& pool_;
  Templates& templates_;
  Snapshots& snapshots_;
  Volumes& volumes_;
  Policies& policies_;
  Quotas& quotas_;
  Hosts& hosts_;
  KeyedMutex idempotency_keys_;
};

}  // namespace airlock::service
