// The host never mounts a volume. To reach its files, a sandbox with no network is made for the purpose.
#pragma once

#include "service/sandboxes/launcher.h"

namespace airlock::service {

// Where a path within the volume is in that sandbox.
std::string path_in_mounted_volume(const std::string& path);

// Runs `work` in such a sandbox. When this returns, the sandbox is gone, and the volume has what was written
// to it.
Task<> with_mounted_volume(Launcher& launcher, Actor actor, std::string volume, bool read_only,
                           std::function<Task<>(Sandbox&)> work);

}  // namespace airlock::service
