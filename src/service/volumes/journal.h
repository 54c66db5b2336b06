// A guest that was killed, or that is still running, leaves changes in its volume's ext4 journal. A reader's
// drive is read-only, so its kernel could not apply them. e2fsck does that here, in a jail, since a guest
// wrote the disk.
#pragma once

#include "base/async/task.h"
#include "base/os/fd.h"

namespace airlock::service {

// It reads only the superblock. Blocks.
bool has_unfinished_journal(const Path& disk);
// The file must be the caller's own. `scratch` is where the jail's folder is made.
Task<> replay_journal(Path disk, Path scratch);

}  // namespace airlock::service
