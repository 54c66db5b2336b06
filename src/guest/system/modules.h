// Loads the kernel's modules when the kernel asks for one, also in an image that has no modprobe.
#pragma once

#include <string_view>

#include "base/os/fd.h"

namespace airlock::guest {

// The agent's own program, which the kernel runs as `modprobe -q -- NAME`.
inline constexpr const char* kOwnModprobe = "/proc/1/exe";

Path modules_folder();
// `name` is a module's name or an alias, such as "fs-xfs". Throws if there is none.
void load_module(const char* name);

}  // namespace airlock::guest
