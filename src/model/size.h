// How much of the host one sandbox may use.
#pragma once

#include "base/json.h"

namespace airlock {

struct MachineSize {
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
};
BOOST_DESCRIBE_STRUCT(MachineSize, (), (cpus, memory_mib, disk_mib))

inline constexpr MachineSize kDefaultSize{.cpus = 1, .memory_mib = 1024, .disk_mib = 8192};

}  // namespace airlock
