#pragma once

#include "vm/machine.h"

namespace airlock::sandbox {

inline constexpr vm::Size kDefaultSize{.cpus = 1, .memory_mib = 1024, .disk_mib = 8192};

struct Capacity {
  static Capacity measure(const Path& data_folder);
  // Throws unless the host could give one sandbox of this size all of it. Sandboxes together may be promised
  // more than there is, since memory and disk are only taken as they are written.
  void require_room_for(vm::Size size) const;

  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t free_disk_mib = 0;
};

}  // namespace airlock::sandbox
