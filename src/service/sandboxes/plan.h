// Works out the record of a new sandbox from what was asked for and what has been looked up. There is no I/O
// here.
#pragma once

#include "api/volumes.h"
#include "model/lifetime.h"
#include "model/snapshot.h"
#include "service/egress/policies.h"

namespace airlock::service {

// What a sandbox has of its own. What is absent is inherited, or has its default.
struct SandboxOverrides {
  std::optional<std::string> name;
  StringMap labels;  // Over the inherited ones.
  LifetimeChange lifetime;
  std::optional<policy::Spec> policy;  // In place of the inherited one. The rest then adds to it.
  // `allow` and `secrets` replace the inherited ones. The four fields after them add to what is inherited.
  std::optional<std::vector<policy::Entry>> allow;
  std::optional<std::vector<BindingSpec>> secrets;
  policy::Rules ask;
  policy::Rules deny;
  bool allow_provider_tools = false;
  std::vector<uint16_t> host_ports;

  std::optional<uint64_t> token_budget;  // Beside the inherited ones.
  StringMap env;                         // Over the inherited ones.
  bool remove_on_disconnect = false;
  int64_t lease_ms = 0;
  std::optional<Grant> grant;  // A policy that has been looked up already, in place of all the above.
  std::optional<E2bSettings> e2b;
};

struct CreateSpec {
  std::string source = kBaseTemplate;  // A template or a snapshot.
  SandboxOverrides overrides;
  std::optional<std::string> workdir;
  std::optional<std::string> user;
  std::optional<uint32_t> cpus;
  std::optional<uint64_t> memory_mib;
  std::optional<uint64_t> disk_mib;
  bool cold = false;
  std::vector<api::MountVolume> volumes;
  std::shared_ptr<const TemplateRecord> draft;  // In place of `source`, for one that may have no name.
};

// The policy that has to be looked up for these overrides.
policy::Spec policy_in(const SandboxOverrides& overrides);

// Each of these gives a record with a new id, which the sandbox keeps. `grant` is policy_in() as looked up.
// They throw invalid_request, or `forbidden` if the policy would release what the actor may not approve.
SandboxRecord plan_create(const Actor& actor, const CreateSpec& spec, const Grant& grant);
SandboxRecord plan_fork(const Actor& actor, const SandboxRecord& parent, const SandboxOverrides& overrides,
                        const Grant& grant);

// Both complete the result of plan_create(), and return the size of its guest.
MachineSize plan_from_template(SandboxRecord& record, const CreateSpec& spec, const TemplateRecord& source);
MachineSize plan_from_snapshot(SandboxRecord& record, const CreateSpec& spec, const SnapshotRecord& source);

// Completes the result of plan_fork(), for a child that starts as its parent's capture `artifact` in a
// cluster's bucket.
SandboxRecord as_suspended_copy(SandboxRecord child, const SandboxRecord& parent,
                                const std::string& artifact);

}  // namespace airlock::service
