#pragma once

#include "base/os/fd.h"

namespace airlock::vm {

// Writes an initramfs whose /init is the agent, with the modules of a kernel folder that it needs to reach
// its disks.
void write_initramfs(std::string_view agent, const Path& kernel_folder, const Path& output);

}  // namespace airlock::vm
