// A stored snapshot. docs/formats.md has the rules for stored records.
#pragma once

#include "model/page.h"
#include "model/sandbox.h"

namespace airlock {

// What a guest was made from and ran on. It holds no policy, no secret and no host path.
struct MachineSpec {
  std::string architecture;
  std::string engine;
  std::string engine_version;
  std::string cpu;
  std::string kernel;
  LayerDigests layers;
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
  std::vector<uint32_t> cpu_features;  // As arch::cpu_features() gives them. Empty if they are not known.
  std::string cpu_identity;            // As arch::cpu_identity() gives it. Empty if it is not known.
  VolumeMounts volumes;                // What the guest's memory has mounted.
};
BOOST_DESCRIBE_STRUCT(MachineSpec, (),
                      (architecture, engine, engine_version, cpu, kernel, layers, cpus, memory_mib, disk_mib,
                       cpu_features, cpu_identity, volumes))

inline MachineSize size_of(const MachineSpec& spec) { return {spec.cpus, spec.memory_mib, spec.disk_mib}; }

// What a sandbox takes from the snapshot that it is made from.
struct InheritedConfig {
  std::string template_name;
  StringMap env;
  std::string workdir;
  StringMap placeholders;  // By variable. They grant nothing until that variable is bound again.
  std::string template_digest;
  ImageDefaults defaults;
  std::optional<std::string> damage;
  bool has_guessed_at_token = false;
};
BOOST_DESCRIBE_STRUCT(InheritedConfig, (),
                      (template_name, env, workdir, placeholders, template_digest, defaults, damage,
                       has_guessed_at_token))

struct SnapshotRecord {
  std::string project;
  std::string id;
  std::optional<std::string> name;
  StringMap labels;
  int64_t created_at = 0;
  std::optional<int64_t> expires_at;
  std::optional<std::string> sandbox;  // Empty if it was imported.
  MachineSpec maker;                   // As in its manifest, so that its disk can boot even without that.
  InheritedConfig heritage;
  uint64_t imported_bytes = 0;  // Of its image, kernel and so on, which an imported one shares with nothing.
  bool is_checkpoint = false;   // It goes when its sandbox has a later one, or is removed.
};
BOOST_DESCRIBE_STRUCT(SnapshotRecord, (),
                      (project, id, name, labels, created_at, expires_at, sandbox, maker, heritage,
                       imported_bytes, is_checkpoint))

struct SnapshotFilter {
  std::optional<std::string> sandbox;
  LabelFilter labels;
};

// Takes all but the environment. Variables that the snapshot's processes know get the placeholders that they
// hold.
void inherit(const InheritedConfig& config, SandboxRecord& sandbox);
InheritedConfig inherited_config_of(const SandboxRecord& sandbox);

}  // namespace airlock
