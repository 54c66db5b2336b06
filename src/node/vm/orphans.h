#pragma once

namespace airlock::vm {

// Kills each jail that has lost its bubblewrap, and so belongs to no shim. Such a jail keeps a storage pool
// mounted, and may still write to a guest's disk. Blocks.
void kill_orphaned_jails();

}  // namespace airlock::vm
