#include "disk/space.h"

#include <algorithm>

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/extents.h"
#include "base/os/files.h"
#include "base/units.h"

namespace airlock::disk {
namespace {

// The pool leaves this much of the filesystem beneath it to the catalog, the logs and other programs.
constexpr int64_t kLeftBeneath = 256 * kMiB;
// The pool's room is half of what it could have, within these bounds.
constexpr int64_t kLeastRoom = kGiB;
constexpr int64_t kMostRoom = 4 * kGiB;
// XFS refuses to allocate the very last of its free space, and smaller changes are not worth making.
constexpr int64_t kLeastChange = 16 * kMiB;

int64_t available_in(const Path& path) { return static_cast<int64_t>(fs::space(path).available); }

int64_t whole_mebibytes(int64_t bytes) { return bytes / int64_t{kMiB} * int64_t{kMiB}; }

bool is_mounted_with_discard(const Path& folder) {
  const std::unique_ptr<FILE, decltype(&endmntent)> mounts(::setmntent("/proc/self/mounts", "re"), endmntent);
  if (!mounts) check(-1, "read the list of mounts");
  const Path place = fs::canonical(folder);
  std::vector<char> text(size_t{64} << 10);
  for (mntent entry{};
       ::getmntent_r(mounts.get(), &entry, text.data(), static_cast<int>(text.size())) != nullptr;) {
    if (entry.mnt_dir == place) return ::hasmntopt(&entry, "discard") != nullptr;
  }
  return false;
}

// Where a range of a file in the pool lies in the pool's image.
Extents place_in_image(int file, Extent range) {
  constexpr size_t kBatch = 256;
  std::vector<uint64_t> storage((sizeof(fiemap) + (kBatch * sizeof(fiemap_extent))) / sizeof(uint64_t));
  auto* map = reinterpret_cast<fiemap*>(storage.data());
  Extents places;
  for (uint64_t next = range.offset; next < range.end();) {
    *map = {.fm_start = next, .fm_length = range.end() - next, .fm_extent_count = kBatch};
    check(::ioctl(file, FS_IOC_FIEMAP, map), "locate the storage pool's ballast");
    if (map->fm_mapped_extents == 0) break;
    for (const fiemap_extent& found : std::span(map->fm_extents, map->fm_mapped_extents)) {
      // Punching a block that is shared, or whose place is not settled, would destroy another file.
      if ((found.fe_flags & ~(FIEMAP_EXTENT_UNWRITTEN | FIEMAP_EXTENT_LAST)) != 0)
        fail(Code::internal, "the storage pool's ballast has been written to or cloned: remove it");
      const uint64_t start = std::max<uint64_t>(found.fe_logical, next);
      next = std::min<uint64_t>(found.fe_logical + found.fe_length, range.end());
      places.push_back({found.fe_physical + (start - found.fe_logical), next - start});
    }
  }
  return places;
}

// Returns false if the filesystem has no room, or cannot allocate ahead of a write.
bool try_allocate(int file, Extent extent) {
  if (::fallocate(file, 0, extent.offset, extent.bytes) == 0) return true;
  if (errno != ENOSPC && errno != EDQUOT && errno != EOPNOTSUPP) check(-1, "allocate disk space");
  return false;
}

void grow_ballast(int image, int ballast, Extent added) {
  if (!try_allocate(ballast, added)) {
    check(::ftruncate(ballast, added.offset), "size the storage pool's ballast");
    return;
  }
  // The blocks must be the ballast's after a power cut too.
  check(::fsync(ballast), "flush the storage pool's ballast");
  for (const Extent& place : place_in_image(ballast, added)) punch_hole(image, place);
}

void shrink_ballast(int image, int ballast, Extent removed) {
  for (const Extent& place : place_in_image(ballast, removed)) try_allocate(image, place);
  check(::ftruncate(ballast, removed.offset), "size the storage pool's ballast");
}

}  // namespace

struct Space::Pool {
  int64_t image_bytes = 0;
  int64_t ballast_bytes = 0;
  int64_t free = 0;
  int64_t spare_beneath = 0;
  // Holes in the image that are not the ballast's. A new pool has them, and so does one whose filesystem
  // beneath could not allocate them.
  int64_t unallocated = 0;

  int64_t obtainable() const {
    return std::clamp<int64_t>(free + spare_beneath - unallocated, 0, free + ballast_bytes);
  }

  // How much free space to take from the ballast; if negative, to give to it.
  int64_t change(int64_t extra) const {
    const int64_t room = std::clamp((free + spare_beneath - unallocated) / 2, kLeastRoom, kMostRoom);
    const int64_t wanted =
        std::min(std::max(room + extra, kLeastChange), std::max(obtainable(), kLeastChange));
    const bool is_near = unallocated == 0 && free > extra + (room * 3 / 4) && free < extra + (room * 3 / 2);
    const int64_t difference = std::min(wanted - free, ballast_bytes);
    return is_near || std::abs(difference) < kLeastChange ? 0 : whole_mebibytes(difference);
  }
};

Space::Pool Space::measure_pool() const {
  std::error_code missing;
  const uint64_t ballast_bytes = fs::file_size(ballast(), missing);
  Pool pool{.image_bytes = static_cast<int64_t>(fs::file_size(*pool_image_)),
            .ballast_bytes = missing ? 0 : static_cast<int64_t>(ballast_bytes),
            .free = available_in(folder_),
            .spare_beneath = std::max<int64_t>(available_in(*pool_image_) - kLeftBeneath, 0)};
  const auto allocated = static_cast<int64_t>(allocated_bytes(*pool_image_));
  pool.unallocated = std::max<int64_t>(pool.image_bytes - pool.ballast_bytes - allocated, 0);
  return pool;
}

uint64_t Space::writable_bytes() const {
  if (!pool_image_) return available_in(folder_);
  const Pool pool = measure_pool();
  return pool.unallocated == 0 ? pool.free : std::min(pool.free, pool.spare_beneath);
}

uint64_t Space::free_bytes() const {
  return pool_image_ ? measure_pool().obtainable() : available_in(folder_);
}

bool Space::is_fully_allocated() const { return !pool_image_ || measure_pool().unallocated == 0; }

bool Space::pool_can_grow() const { return pool_image_ && measure_pool().change(0) > 0; }

void Space::adjust_pool(uint64_t extra_bytes) const {
  if (!pool_image_) return;
  const auto extra = static_cast<int64_t>(extra_bytes);
  if (const Pool pool = measure_pool(); pool.change(extra) == 0 && pool.unallocated == 0) return;

  // A pool stays mounted that way for as long as a shim of release 0.1.0 uses it. Discards would undo each
  // allocation, and such a shim could not shrink a ballast.
  if (is_mounted_with_discard(folder_)) return;

  const Fd image = lock_file(*pool_image_);
  const Fd file = open_file(ballast(), O_RDWR | O_CREAT);
  const Pool before = measure_pool();
  const uint64_t size = before.ballast_bytes;
  const int64_t change = before.change(extra);
  const uint64_t bytes = std::abs(change);
  if (change < 0) grow_ballast(image.get(), file.get(), {size, bytes});
  if (change > 0) shrink_ballast(image.get(), file.get(), {size - bytes, bytes});

  const Pool after = measure_pool();
  if (after.unallocated == 0 || after.unallocated > after.spare_beneath + kLeftBeneath) return;
  const Extents holes = place_in_image(file.get(), {0, static_cast<uint64_t>(after.ballast_bytes)});
  for (const Extent& place : without({{0, static_cast<uint64_t>(after.image_bytes)}}, holes))
    try_allocate(image.get(), place);
}

}  // namespace airlock::disk
