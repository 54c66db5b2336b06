#pragma once

#include "node/node.h"

namespace airlock::node {

inline constexpr MachineSize kTrialSize{.cpus = 1, .memory_mib = 256, .disk_mib = 64};

// Boots, captures and restores a guest, as every create needs, and throws if any of that fails. It leaves
// nothing.
Task<> try_engine(Node& node, LaunchSpec boot);

}  // namespace airlock::node
