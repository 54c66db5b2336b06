// This machine's part in running sandboxes: it works out how a guest can start here, and starts or finds it.
// It knows nothing of projects, names or the catalog.
#pragma once

#include "node/guest.h"
#include "node/shims.h"
#include "node/start_queue.h"
#include "store/artifacts/artifact_store.h"

namespace airlock::node {

// The operator's choices.
struct NodeOptions {
  std::vector<std::string> dns_servers;
  std::vector<policy::Cidr> allow_private;
  std::vector<Path> upstream_cas;
  std::vector<uint16_t> daemon_ports;
  std::optional<wire::Proxy> proxy;
  std::vector<policy::Cidr> cluster_ranges;
  std::vector<std::string> cluster_endpoints;
  std::optional<Path> shim_cgroup;
  EngineOptions engine;
};

// An imported snapshot is not trusted, and runs only on the engine that is in use.
enum class SavedBy : uint8_t { this_host, another_host };

class Node {
 public:
  // `trusted_root` is the authority that guests are to trust. `trial_image` gives the digest of an image for
  // trial boots, and may block. This blocks, and throws if sandboxes could not run.
  Node(store::Layout layout, Backend& backend, store::HostSettings& settings, store::ArtifactStore& artifacts,
       const NodeOptions& options, Certificate trusted_root, std::function<std::string()> trial_image);

  const store::Layout& layout() const { return layout_; }
  store::ArtifactStore& artifacts() { return artifacts_; }
  DiskSpace& disk() { return disk_; }
  Shims& shims() { return shims_; }
  StartQueue& start_queue() { return start_queue_; }
  // For pooled guests, which must not wait behind the far slower starts.
  StartQueue& wake_queue() { return wake_queue_; }
  HostMemory measure_memory() const { return backend_.measure_memory(); }
  const Engines& engines() const { return engines_; }
  // It changes whenever a guest that boots here would come up differently.
  std::string boot_fingerprint() const;

  // Clears away the processes and scratch folders that an earlier daemon left.
  Task<> recover();
  // Runs the trial boots that it needs, the first time. Throws if `airlock setup` has not been run.
  Task<EngineChoice> choose_engine();

  // Each of these throws unless this host can run that guest.
  Task<LaunchSpec> boot_of(LayerDigests layers, MachineSize size, std::optional<Path> disk_folder = {});
  Task<LaunchSpec> restore_of(MachineSpec saved, Path folder, SavedBy saved_by);
  // The same for a sealed folder, which is checked first.
  Task<LaunchSpec> restore_of_sealed(Path folder, SavedBy saved_by);

  // Gives a guest the drives `wanted`, in place of those that its memory was saved with, if any. `folder` has
  // their files, and must last until the guest has started.
  Task<LaunchSpec> with_volumes(LaunchSpec launch_spec, VolumeMounts wanted, Path folder);
  // Blocks.
  void create_volume_disk(const Path& file, uint64_t size_mib) {
    backend_.create_volume_disk(file, size_mib);
  }

  // Fills an empty folder, and makes the namespace and the gateway. The guest does not run yet. With no audit
  // file, it is for the Pool.
  Task<std::unique_ptr<Guest>> prepare_guest(Path folder, const LaunchSpec& launch_spec, std::string hostname,
                                             std::optional<Path> audit_file);
  // Null if the guest has ended.
  Task<std::unique_ptr<Guest>> find_guest(Path folder, const SandboxRecord& sandbox);
  // What the memory of a guest of this engine needs of another host.
  MachineClass machine_class(const vm::Engine& engine) const;

  // The rate limit that a guest's shim has to set, since its VMM cannot.
  uint64_t network_mib_for(const LaunchSpec& launch_spec) const;
  // Waits until few enough guests are being moved to a new shim, since each move writes out a guest's memory.
  Task<InFlightCounter::Entry> begin_shim_replacement();

  // Runs `work` with an empty folder, which is then removed unless it has been moved away.
  Task<> with_scratch_folder(std::function<Task<>(Path)> work);
  // Runs `work` on a started guest that has no network, in a scratch folder, and then removes both.
  Task<> with_scratch_guest(LaunchSpec launch_spec, std::function<Task<>(Guest&)> work);

 private:
  void lay_out(const LaunchSpec& launch_spec, const Path& folder);
  void lay_out_volumes(const LaunchSpec& launch_spec, const Path& folder);
  Guest::Environment environment() { return {disk_, engines_, trusted_root_}; }

  store::Layout layout_;
  Backend& backend_;
  store::HostSettings& settings_;
  store::ArtifactStore& artifacts_;
  Certificate trusted_root_;
  std::function<std::string()> trial_image_;
  DiskSpace disk_;
  Engines engines_;
  Shims shims_;
  StartQueue start_queue_;
  StartQueue wake_queue_;
  InFlightCounter shim_replacements_;
  uint64_t clock_mhz_;
};

}  // namespace airlock::node
