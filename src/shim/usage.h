#pragma once

#include <sys/types.h>

#include "wire/shim.h"

namespace airlock::shim {

// From the host's /proc, so a guest can neither falsify it nor be woken by it.
wire::VmmUsage measure_vmm(pid_t pid);

}  // namespace airlock::shim
