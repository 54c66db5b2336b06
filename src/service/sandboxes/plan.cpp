#include "service/sandboxes/plan.h"

#include "base/random.h"
#include "base/units.h"
#include "model/validation.h"

namespace airlock::service {
namespace {

SandboxRecord new_record(const std::string& project) {
  return {.project = project, .id = random_id(kSandboxIdPrefix), .created_at = now_ms()};
}

// Not its name or its previews, which are one sandbox's alone.
SandboxRecord child_of(const SandboxRecord& parent) {
  SandboxRecord child = new_record(parent.project);
  child.parent = parent.id;
  child.labels = parent.labels;
  child.env = parent.env;
  inherit(inherited_config_of(parent), child);
  child.policy = parent.policy;
  child.presets = parent.presets;
  child.bindings = parent.bindings;
  child.header_rules = parent.header_rules;
  child.budgets = parent.budgets;
  child.volumes = cloned_for(child.id, parent.volumes);
  child.lifetime = changed(parent.lifetime, {.ttl_ms = parent.lifetime.ttl_ms}, child.created_at);
  return child;
}

MachineSize size_in(const CreateSpec& spec, MachineSize otherwise) {
  return {spec.cpus.value_or(otherwise.cpus), spec.memory_mib.value_or(otherwise.memory_mib),
          spec.disk_mib.value_or(otherwise.disk_mib)};
}

SandboxRecord with_overrides(const Actor& actor, SandboxRecord record, const SandboxOverrides& overrides,
                             const Grant& grant) {
  record.name = overrides.name;
  if (record.name) validate_name("sandbox", *record.name, kSandboxIdPrefix);
  for (const auto& [key, value] : overrides.labels) record.labels[key] = value;
  validate_labels(record.labels);
  for (const auto& [name, value] : overrides.env) record.env[name] = value;
  if (!overrides.env.empty()) validate_env(record.env);
  record.lifetime = changed(record.lifetime, overrides.lifetime, record.created_at);
  record.remove_on_disconnect = overrides.remove_on_disconnect;
  record.lease_ms = overrides.lease_ms;
  record.e2b = overrides.e2b;
  if (overrides.token_budget) add_budget(record.budgets, *overrides.token_budget);

  const policy::Policy inherited = record.policy;
  if (overrides.allow) {
    record.policy.allow = record.policy.approved = {};
    record.policy.allow_provider_tools = false;
    record.policy.host_ports.clear();
    record.presets.clear();
  }
  if (overrides.secrets) {
    record.bindings.clear();
    record.header_rules.clear();
  }
  if (overrides.policy || overrides.grant) {
    grant.replace_in(record);
  } else {
    grant.add_to(record);
  }
  carry_over_approvals(actor, inherited, record.policy);
  return record;
}

}  // namespace

policy::Spec policy_in(const SandboxOverrides& overrides) {
  policy::Spec spec = overrides.policy.value_or(policy::Spec());
  spec.add({.allow = overrides.allow.value_or(std::vector<policy::Entry>()),
            .ask = overrides.ask,
            .deny = overrides.deny,
            .secrets = overrides.secrets.value_or(std::vector<BindingSpec>()),
            .allow_provider_tools = overrides.allow_provider_tools,
            .host_ports = overrides.host_ports});
  return spec;
}

SandboxRecord plan_create(const Actor& actor, const CreateSpec& spec, const Grant& grant) {
  validate_workdir(spec.workdir.value_or(""));
  validate_defaults({.user = spec.user.value_or("")});
  return with_overrides(actor, new_record(actor.project), spec.overrides, grant);
}

SandboxRecord plan_fork(const Actor& actor, const SandboxRecord& parent, const SandboxOverrides& overrides,
                        const Grant& grant) {
  return with_overrides(actor, child_of(parent), overrides, grant);
}

MachineSize plan_from_template(SandboxRecord& record, const CreateSpec& spec, const TemplateRecord& source) {
  inherit({.template_name = source.name,
           .workdir = spec.workdir.value_or(source.defaults.workdir),
           .template_digest = source.digest,
           .defaults = source.defaults},
          record);
  record.defaults.user = spec.user.value_or(record.defaults.user);
  return size_in(spec, size_of(source));
}

MachineSize plan_from_snapshot(SandboxRecord& record, const CreateSpec& spec, const SnapshotRecord& source) {
  record.snapshot = source.id;
  record.parent = source.sandbox;
  inherit(source.heritage, record);
  record.workdir = spec.workdir.value_or(record.workdir);
  record.defaults.user = spec.user.value_or(record.defaults.user);
  record.env.insert(source.heritage.env.begin(), source.heritage.env.end());
  const MachineSize saved = size_of(source.maker);
  const MachineSize size = size_in(spec, saved);
  if (size.disk_mib != saved.disk_mib ||
      (!spec.cold && (size.cpus != saved.cpus || size.memory_mib != saved.memory_mib))) {
    fail(Code::invalid_request,
         "a snapshot's size is fixed, at {} CPUs, {} of memory and {} of disk; only a cold boot "
         "can change its CPUs or its memory",
         saved.cpus, format_mib(saved.memory_mib), format_mib(saved.disk_mib));
  }
  return size;
}

SandboxRecord as_suspended_copy(SandboxRecord child, const SandboxRecord& parent,
                                const std::string& artifact) {
  const auto guest_of = [](auto& record) {
    return std::tie(record.image, record.upper_layers, record.kernel, record.cpus, record.memory_mib,
                    record.disk_mib, record.engine, record.engine_version, record.kvm, record.machine);
  };
  guest_of(child) = guest_of(parent);
  child.state = SandboxState::suspended;
  child.folder = artifact;
  child.is_in_bucket = true;
  if (child.e2b) child.e2b->paused_at = child.created_at;
  return child;
}

}  // namespace airlock::service
