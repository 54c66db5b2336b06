// Ranges of a file's bytes.
#pragma once

#include <cstdint>
#include <vector>

#include <boost/describe/class.hpp>

namespace airlock {

struct Extent {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  uint64_t end() const { return offset + bytes; }
  bool operator==(const Extent&) const = default;
};
BOOST_DESCRIBE_STRUCT(Extent, (), (offset, bytes))

using Extents = std::vector<Extent>;

// The parts of `extents` that are outside all of `removed`, in order. Either may be unsorted, and overlap.
Extents without(Extents extents, Extents removed);

// Gives the space of an extent back to the filesystem, after which it reads as zeros. Blocks.
void punch_hole(int file, Extent extent);

}  // namespace airlock
