#include "store/layout.h"

#include "base/os/files.h"

namespace airlock::store {

void Layout::create_folders() const {
  // The user may have made the state folder, and open to all.
  for (const Path& folder : {keys(), audit(), data(), images(), build_cache(), kernels(), boot_snapshots(),
                             snapshots(), volumes(), sandboxes(), daemon_scratch(), setup_scratch()}) {
    if (fs::create_directory(folder)) fs::permissions(folder, fs::perms::owner_all);
  }
}

}  // namespace airlock::store
