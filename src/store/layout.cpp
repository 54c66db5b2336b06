#include "store/layout.h"

#include "base/files.h"

namespace airlock::store {

void Layout::create_folders() const {
  // The user may have made the state folder, and open to all.
  for (const Path& folder : {keys(), audit(), data(), images(), build_cache(), kernels(), boot_snapshots(),
                             snapshots(), sandboxes(), daemon_scratch(), setup_scratch()}) {
    if (fs::create_directory(folder)) fs::permissions(folder, fs::perms::owner_all);
  }
}

void publish_image(const Layout& layout, const Path& draft, const std::string& digest) {
  if (fs::exists(layout.image(digest))) return;
  sync_path(draft);
  fs::rename(draft, layout.image(digest));
  sync_path(layout.images());
}

}  // namespace airlock::store
