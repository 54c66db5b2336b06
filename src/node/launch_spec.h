// What a guest starts from. Creating, forking, waking and rolling back differ only in this.
#pragma once

#include "base/os/arch.h"
#include "model/snapshot.h"
#include "node/vm/agent.h"
#include "node/vm/machine.h"

namespace airlock::node {

struct LaunchSpec {
  StartedBy how = StartedBy::boot;
  // A snapshot to restore; or, for a boot, a folder whose disk and image to take, or none for an empty disk.
  std::optional<Path> folder;
  MachineSize size;
  LayerDigests layers;
  std::string kernel;
  VolumeMounts volumes;
  std::optional<Path>
      volume_folder;  // It has their files, under the names of their drives. By default `folder`.
  // Indexes into `volumes`, for a guest whose memory has other volumes mounted than these, or none.
  std::vector<size_t> to_unmount;
  std::vector<size_t> to_mount;
  bool stays_frozen = false;  // Its commands do not run, since it is only to be captured again.
  const vm::Engine* engine = nullptr;
  std::string fallback_reason;
  // If the VMM refuses the snapshot, this is the likely reason.
  std::string version_mismatch_hint;
  // In a cluster, the stored snapshot that it restores, or else one that it is much like.
  std::string diff_base;
  // What else a boot must do before the guest counts as started.
  std::function<Task<>(vm::Agent&)> after_boot;

  std::vector<vm::Drive> drives() const { return vm::drives_for(layers.size(), volumes); }
  // Which drive each of these mounts would have. Throws invalid_request if its saved memory has too few.
  VolumeMounts drives_for_volumes(const VolumeMounts& mounts) const {
    return how == StartedBy::boot ? in_new_drives(mounts) : in_saved_drives(mounts, volumes);
  }
  // For the manifest of a guest that started from this.
  MachineSpec machine_spec() const;
  // For a capture of that guest.
  LaunchSpec restoring(Path snapshot) const;
};

// Makes a snapshot of the files that were captured from such a guest. Those that no other snapshot has get
// checksums. Blocks.
void seal_capture(const Path& folder, const MachineSpec& maker);
std::vector<vm::Drive> drives_of(const SandboxRecord& sandbox);
MachineSpec machine_spec_of(const SandboxRecord& sandbox);

// Why memory that a KVM guest saved cannot run on a CPU, if it cannot. It would load, and the guest would
// crash at the first instruction that the CPU lacks.
std::optional<std::string> cpu_mismatch(const MachineSpec& saved, const std::string& model,
                                        const std::vector<uint32_t>& features,
                                        const std::string& identity = arch::cpu_identity());

}  // namespace airlock::node
