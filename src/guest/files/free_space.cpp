#include "guest/files/free_space.h"

#include <algorithm>
#include <span>

#include <fcntl.h>
#include <linux/fsmap.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/units.h"

namespace airlock::guest {
namespace {

// Smaller extents are soon used again.
constexpr uint64_t kLeastExtentBytes = 32 * kKiB;
// They must fit in one message.
constexpr size_t kMostExtents = 30'000;

// FITRIM of <linux/fs.h>, which cannot be included beside <sys/mount.h>.
struct TrimRange {
  uint64_t start = 0;
  uint64_t length = UINT64_MAX;
  uint64_t least_length = kLeastExtentBytes;
};
constexpr unsigned long kTrim = _IOWR('X', 121, TrimRange);

// ext4 counts a deleted file's blocks as free only once its journal has the deletion, which this forces.
Fd open_and_commit(const Path& folder) {
  Fd handle = open_file(folder, O_RDONLY | O_DIRECTORY);
  check(::fsync(handle.get()), "commit the disk's journal");
  return handle;
}

}  // namespace

Extents list_free_space(const Path& folder) {
  constexpr uint32_t kBatch = 1024;
  const Fd handle = open_and_commit(folder);
  std::vector<uint64_t> storage(fsmap_sizeof(kBatch) / sizeof(uint64_t));
  auto* query = reinterpret_cast<fsmap_head*>(storage.data());
  query->fmh_count = kBatch;
  query->fmh_keys[1] = {.fmr_device = UINT32_MAX,
                        .fmr_flags = UINT32_MAX,
                        .fmr_physical = UINT64_MAX,
                        .fmr_owner = UINT64_MAX,
                        .fmr_offset = UINT64_MAX};
  Extents extents;
  for (;; fsmap_advance(query)) {
    check(::ioctl(handle.get(), FS_IOC_GETFSMAP, query), "map the disk");
    const std::span records(query->fmh_recs, query->fmh_entries);
    for (const fsmap& record : records) {
      const bool is_free = (record.fmr_flags & FMR_OF_SPECIAL_OWNER) != 0 && record.fmr_owner == FMR_OWN_FREE;
      if (is_free && record.fmr_length >= kLeastExtentBytes)
        extents.push_back({record.fmr_physical, record.fmr_length});
    }
    if (records.empty() || (records.back().fmr_flags & FMR_OF_LAST) != 0) break;
  }
  std::ranges::sort(extents, std::greater(), &Extent::bytes);
  extents.resize(std::min(extents.size(), kMostExtents));
  return extents;
}

void trim_free_space(const Path& folder) {
  TrimRange everything;
  check(::ioctl(open_and_commit(folder).get(), kTrim, &everything), "trim the disk");
}

}  // namespace airlock::guest
