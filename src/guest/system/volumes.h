// Mounts and unmounts the volumes in a guest's drives. All of this blocks.
#pragma once

#include "guest/system/drives.h"
#include "wire/agent.h"

namespace airlock::guest {

// Throws file_error, with the cause.
void mount_volume(const Drives& drives, const wire::MountVolume& request);
// Kills the processes that use the volume, and returns once the kernel has let go of the device.
void unmount_volume(const Path& device);
// A folder on each writable volume that is mounted.
std::vector<Fd> open_writable_volumes(const Drives& drives);
// As wire::CloseVolumes describes.
void close_volumes(const Drives& drives);

}  // namespace airlock::guest
