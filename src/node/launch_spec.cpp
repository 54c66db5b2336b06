#include "node/launch_spec.h"

#include "base/os/arch.h"
#include "base/os/files.h"
#include "node/engines/engines.h"
#include "store/artifacts/manifest.h"

namespace airlock::node {

std::optional<std::string> cpu_mismatch(const MachineSpec& saved, const std::string& model,
                                        const std::vector<uint32_t>& features, const std::string& identity) {
  if (!saved.cpu_identity.empty() && saved.cpu_identity != identity)
    return fmt::format("it was saved on the CPU {}, and this host has {}", quote(saved.cpu_identity),
                       quote(identity));
  // Release 0.1.0 noted only the CPU's name.
  if (saved.cpu_identity.empty() && saved.cpu != model)
    return fmt::format("it was saved on the CPU {}, and this host has {}", quote(saved.cpu), quote(model));
  if (saved.cpu.empty() && saved.cpu_features.empty()) return "it does not say which CPU it was saved on";
  // Cloud hosts give one name to different CPUs.
  for (size_t word = 0; word < saved.cpu_features.size(); ++word) {
    if ((saved.cpu_features[word] & ~(word < features.size() ? features[word] : 0)) != 0)
      return "it was saved on a CPU that has instructions which this host's lacks";
  }
  return std::nullopt;
}

MachineSpec LaunchSpec::machine_spec() const {
  return {std::string(arch::kName),
          engine->name(),
          engine->version(),
          host_cpu(),
          kernel,
          layers,
          size.cpus,
          size.memory_mib,
          size.disk_mib,
          arch::cpu_features(),
          arch::cpu_identity(),
          volumes};
}

LaunchSpec LaunchSpec::restoring(Path snapshot) const {
  LaunchSpec next = *this;
  next.how = StartedBy::restore;
  next.folder = std::move(snapshot);
  return next;
}

void seal_capture(const Path& folder, const MachineSpec& maker) {
  std::vector<std::string> own_files{vm::file::kMemory, vm::file::kState};
  for (const vm::Drive& drive : vm::drives_for(maker.layers.size(), maker.volumes)) {
    if (drive.writable) own_files.push_back(drive.file);
  }
  // A dead sandbox has no memory, and a user's snapshot no volumes.
  std::erase_if(own_files, [&](const std::string& name) { return !fs::exists(folder / name); });
  store::seal_snapshot(folder, maker, own_files);
}

std::vector<vm::Drive> drives_of(const SandboxRecord& sandbox) {
  return vm::drives_for(layers_of(sandbox).size(), sandbox.volumes);
}

MachineSpec machine_spec_of(const SandboxRecord& sandbox) {
  return {std::string(arch::kName), sandbox.engine,       sandbox.engine_version, host_cpu(),
          sandbox.kernel,           layers_of(sandbox),   sandbox.cpus,           sandbox.memory_mib,
          sandbox.disk_mib,         arch::cpu_features(), arch::cpu_identity(),   sandbox.volumes};
}

}  // namespace airlock::node
