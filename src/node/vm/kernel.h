// Turns a distribution's kernel package into what a guest boots. All of this blocks.
#pragma once

#include <string>

#include "base/os/fd.h"

namespace airlock::vm {

// A kernel folder holds file::kKernel, file::kModules, and the modules that the initramfs needs.
inline constexpr const char* kBootModules = "boot-modules";

// `package` is the unpacked package. Returns the kernel's release.
std::string build_kernel_folder(const Path& package, const Path& folder);

// Firecracker loads only an uncompressed ELF kernel, and QEMU boots one faster.
std::string unpack_kernel(std::string_view bzimage);

}  // namespace airlock::vm
