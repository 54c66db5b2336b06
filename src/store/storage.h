// Where the large files live. Copying a disk costs nothing with reflinks, so on a filesystem without them
// root keeps data/ in a pool: an XFS image in the state folder.
//
// Each program that needs the pool mounts it in a mount namespace of its own, which the shims inherit. So the
// host never has a mount to clean up, and the loop device is freed with the last of those processes. All of
// this blocks.
#pragma once

#include <optional>

#include "disk/space.h"
#include "store/layout.h"

namespace airlock::store {

// How a new state folder is to store its files. One that exists stays as it is.
struct StorageOptions {
  bool no_pool = false;
  std::optional<uint64_t> pool_mib;  // Insists on a pool, of this size.
};

// Makes the state folder if it is new, and mounts its pool if it has one. Call it before starting any thread.
void open_storage(const Layout& layout, const StorageOptions& options = {});
// The second half alone, which makes nothing.
void mount_storage_pool(const Layout& layout);

// The pool's image, if the state folder has a pool.
std::optional<Path> pool_image(const Layout& layout);

inline disk::Space space_of(const Layout& layout) { return {layout.data(), pool_image(layout)}; }
inline uint64_t free_bytes(const Layout& layout) { return space_of(layout).free_bytes(); }

}  // namespace airlock::store
