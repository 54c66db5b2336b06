#pragma once

#include "sandbox/instance.h"

namespace airlock::sandbox {

inline constexpr vm::Size kTrialSize{.cpus = 1, .memory_mib = 256, .disk_mib = 64};

// Boots, captures and restores a guest, as every create needs, and throws if any of that fails. It leaves
// nothing.
Task<> try_engine(Host& host, LaunchSpec boot);

}  // namespace airlock::sandbox
