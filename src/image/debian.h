// Root filesystems and kernels from Debian's packages. All of this blocks, for minutes.
#pragma once

#include "image/mmdebstrap.h"

namespace airlock::image {

// `scratch` is a folder to work in. Returns what sandbox::registry_probe() printed inside the image.
std::string build_base_image(const Bootstrap& bootstrap, const Path& scratch, const Path& image);
// Returns the folder where the kernel's package was unpacked.
Path fetch_kernel_package(const Bootstrap& bootstrap, const Path& scratch);

}  // namespace airlock::image
