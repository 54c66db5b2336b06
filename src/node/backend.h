// The seam between the daemon and the processes that make up a guest. All else in the daemon reaches a guest
// through the Shim and the Engine that this gives, so tests can put fake guests in their place.
#pragma once

#include "node/capacity.h"
#include "node/vm/machine.h"
#include "store/host_settings.h"
#include "store/layout.h"

namespace airlock::node {

struct EngineOptions {
  std::optional<std::string> engine;  // Use this one, without a trial.
  std::optional<Path> firecracker;    // Instead of the one that `airlock setup` installed.
  // Working KVM boots a guest in a second or two. Broken KVM can crawl for minutes without failing.
  Duration trial_timeout = 20s;
  bool require_kvm = false;
  std::optional<std::string> emulated_cpu;
  vm::RateLimits limits;
};

struct InstalledEngine {
  std::string name;
  std::unique_ptr<vm::Engine> engine;
  std::string obstacle;  // Why `engine` is null.
};

// The calls that are not tasks block.
class Backend {
 public:
  virtual ~Backend() = default;

  // Best first.
  virtual std::vector<InstalledEngine> find_engines(const store::Layout& layout,
                                                    store::HostSettings& settings,
                                                    const EngineOptions& options) = 0;
  // The folder must be empty.
  virtual Task<std::unique_ptr<vm::Shim>> spawn_shim(Path folder) = 0;
  // Finds the shim that an earlier daemon started, also if it does not answer. Null only if it has ended.
  virtual Task<std::unique_ptr<vm::Shim>> find_shim(Path folder) = 0;
  // Ends the jails that have lost their shim.
  virtual void kill_orphans() = 0;
  virtual Path gateway_program() = 0;
  virtual HostMemory measure_memory() const = 0;

  // It changes with the agent that new guests get.
  virtual std::string agent_digest() = 0;
  // Puts the kernel of that folder, its modules and an initramfs with the agent into a machine's folder.
  virtual void write_boot_files(const Path& kernel, const Path& folder) = 0;
  virtual void create_disk(const Path& file, uint64_t size_mib) = 0;
  virtual void create_volume_disk(const Path& file, uint64_t size_mib) = 0;
};

}  // namespace airlock::node
