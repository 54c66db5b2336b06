// Root filesystems and kernels from Debian's packages. All of this blocks, for minutes.
#pragma once

#include "admin/setup/mmdebstrap.h"

namespace airlock::admin {

// `scratch` is a folder to work in. Returns what service::registry_probe() printed inside the image.
std::string build_base_image(const Bootstrap& bootstrap, const Path& scratch, const Path& image);
// Returns the folder where the kernel's package was unpacked.
Path fetch_kernel_package(const Bootstrap& bootstrap, const Path& scratch);

}  // namespace airlock::admin
