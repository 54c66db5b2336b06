// The guest kernels in a state folder. All of this blocks.
#pragma once

#include "store/host_settings.h"
#include "store/layout.h"

namespace airlock::node {

// The name of the folder of the kernel that new sandboxes boot.
std::optional<std::string> current_kernel(store::HostSettings& settings);

// Both make a kernel the current one, and return its name. The caller holds the set-up lock.
std::string install_kernel(const store::Layout& layout, store::HostSettings& settings,
                           const Path& unpacked_package);
std::string copy_kernel(const store::Layout& layout, store::HostSettings& settings,
                        const Path& kernel_folder);

}  // namespace airlock::node
