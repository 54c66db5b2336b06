// The free space of the folder that holds guests' disks.
//
// A storage pool is a filesystem in a sparse image. A write to it succeeds at once, and is lost later if the
// filesystem beneath has no room for that part of the image. So each block that the pool can hand out is
// allocated in the image beforehand. The pool's other blocks belong to its ballast: a file that is never
// written, and whose blocks are holes in the image. Shrinking the ballast gives the pool room, and growing it
// gives room back to the filesystem beneath.
#pragma once

#include <optional>

#include "base/os/fd.h"

namespace airlock::disk {

// Any thread, and any number of processes, may use the same folder.
class Space {
 public:
  // `pool_image` is the image that is mounted at `folder`, if there is one.
  Space(Path folder, std::optional<Path> pool_image)
      : folder_(std::move(folder)), pool_image_(std::move(pool_image)) {}

  // What can be written now without a failure.
  uint64_t writable_bytes() const;
  // Whether that is simply the free space of the folder's filesystem, which is cheaper to ask for.
  bool is_fully_allocated() const;
  // What can be written, with what a pool could still take from the filesystem beneath it.
  uint64_t free_bytes() const;

  const std::optional<Path>& pool_image() const { return pool_image_; }
  bool has_pool() const { return pool_image_.has_value(); }
  // Whether a pool should be adjusted for more room.
  bool pool_can_grow() const;
  // Sizes a pool's ballast so that the pool has a few gigabytes of room, and `extra_bytes` more, as far as
  // the filesystem beneath allows. Blocks.
  void adjust_pool(uint64_t extra_bytes = 0) const;

 private:
  struct Pool;
  Pool measure_pool() const;
  Path ballast() const { return folder_ / "ballast"; }

  Path folder_;
  std::optional<Path> pool_image_;
};

}  // namespace airlock::disk
