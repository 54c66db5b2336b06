// Whether the host has room for what is asked of it.
#pragma once

#include "disk/pool_keeper.h"
#include "node/vm/machine.h"
#include "store/layout.h"

namespace airlock::node {

struct Capacity {
  static Capacity measure(const store::Layout& layout);
  // Throws unless the host could give one sandbox of this size all of it. Sandboxes together may be promised
  // more than there is, since memory and disk are only taken as they are written.
  void require_room_for(MachineSize size) const;

  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t free_disk_mib = 0;
};

// These are about this moment, and read only /proc and /sys.
bool host_has_idle_cpu();
uint64_t available_memory_mib();

// Each figure is the lowest of the host's own and those of the daemon's cgroups that have a limit, as in a
// container.
struct HostMemory {
  static HostMemory measure();

  uint64_t available_mib = 0;
  uint64_t available_percent = 0;
};

// Refuses work that would leave running guests no room to write. It may be used from any thread.
class DiskSpace {
  struct Release {
    uint64_t bytes;
    void operator()(DiskSpace* space) const { space->keeper_.promised_bytes -= bytes; }
  };

 public:
  // Held until the work has been done.
  using Promise = std::unique_ptr<DiskSpace, Release>;

  explicit DiskSpace(store::Layout layout);
  const disk::Space& space() const { return keeper_.space(); }
  Path data_folder() const { return layout_.data(); }
  bool has_reflinks() const { return reflinks_; }
  // Both block, and throw disk_full.
  Promise promise(uint64_t bytes);
  Promise promise_clone_of(const Path& file);

 private:
  store::Layout layout_;
  bool reflinks_;
  disk::PoolKeeper keeper_;
};

}  // namespace airlock::node
