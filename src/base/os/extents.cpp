#include "base/os/extents.h"

#include <algorithm>

#include <fcntl.h>

#include "base/error.h"

namespace airlock {

Extents without(Extents extents, Extents removed) {
  std::ranges::sort(extents, {}, &Extent::offset);
  std::ranges::sort(removed, {}, &Extent::offset);
  Extents rest;
  auto next_removed = removed.begin();
  uint64_t done = 0;  // All bytes before this have been kept or removed.
  const auto keep_until = [&](uint64_t end) {
    if (done < end) rest.push_back({done, end - done});
    done = std::max(done, end);
  };
  for (const Extent& extent : extents) {
    done = std::max(done, extent.offset);
    for (; next_removed != removed.end() && next_removed->offset < extent.end(); ++next_removed) {
      keep_until(next_removed->offset);
      done = std::max(done, next_removed->end());
    }
    keep_until(extent.end());
  }
  return rest;
}

void punch_hole(int file, Extent extent) {
  check(::fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, extent.offset, extent.bytes),
        "free disk space");
}

}  // namespace airlock
