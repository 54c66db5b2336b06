#pragma once

#include <string_view>

#include "base/os/files.h"

namespace airlock {

// Our own cgroup, from the top of the hierarchy that has this controller. For v2, the controller is "".
Path own_cgroup(std::string_view controller);
// Whether a cgroup's memory.events (or, in v1, memory.oom_control) says that the kernel has killed in it.
bool counts_oom_kill(std::string_view events);
// Removes a cgroup if it exists, after killing whatever is still in it. It blocks for a moment.
void remove_cgroup(const Path& folder) noexcept;

}  // namespace airlock
