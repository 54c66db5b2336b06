// What a guest starts from. Creating, forking, waking and rolling back differ only in this.
#pragma once

#include "sandbox/host.h"
#include "vm/agent.h"

namespace airlock::sandbox {

struct LaunchSpec {
  store::StartedBy how = store::StartedBy::boot;
  // A snapshot to restore; or, for a boot, a folder whose disk and image to take, or none for an empty disk.
  std::optional<Path> folder;
  vm::Size size;
  std::string image;
  std::string kernel;
  const vm::Engine* engine = nullptr;
  std::string fallback_reason;
  // If the VMM refuses the snapshot, this is the likely reason.
  std::string version_mismatch_hint;
  // What else a boot must do before the guest counts as started.
  std::function<Task<>(vm::Agent&)> after_boot;

  // For the manifest of a guest that started from this.
  store::MachineSpec maker() const;
  // For a capture of that guest.
  LaunchSpec restoring(Path snapshot) const;
};

// The files of a snapshot that no other has, which are the ones with checksums.
std::vector<std::string> own_files();
vm::Size size_of(const store::MachineSpec& maker);
store::MachineSpec machine_spec_of(const store::SandboxRecord& sandbox);

// Why memory that a KVM guest saved cannot run on a CPU, if it cannot. It would load, and the guest would
// crash at the first instruction that the CPU lacks.
std::optional<std::string> cpu_mismatch(const store::MachineSpec& maker, const std::string& model,
                                        const std::vector<uint32_t>& features);

// Runs the trial boots that it needs, the first time. Throws if `airlock setup` has not been run.
Task<EngineChoice> choose_engine(Host& host);

// Each of these throws unless this host can run that guest.
Task<LaunchSpec> boot_of(Host& host, std::string image, vm::Size size, std::optional<Path> disk_folder = {});
// `trusted` is for a folder that was captured here; one that was imported runs only on the engine in use.
Task<LaunchSpec> restore_of(Host& host, store::MachineSpec maker, Path folder, bool trusted);
// The same for a sealed folder, which is checked first.
Task<LaunchSpec> restore_of_sealed(Host& host, Path folder, bool trusted);

// Throws template_not_found. Blocks.
store::TemplateRecord find_template(Host& host, const std::string& project, const std::string& name);

}  // namespace airlock::sandbox
