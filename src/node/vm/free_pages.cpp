#include "node/vm/free_pages.h"

#include <algorithm>
#include <cstring>

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/units.h"

namespace airlock::vm {
namespace {

using arch::kDeviceGapEnd;
using arch::kDeviceGapStart;
using arch::kPageSize;
using wire::PageMap;

// The kernel's free blocks have 2^order pages, and begin at a multiple of their size.
constexpr uint64_t kLargestOrder = 10;
constexpr uint64_t kPagesOfLargestBlock = 1 << kLargestOrder;
constexpr uint64_t kLargestBlockBytes = kPagesOfLargestBlock * kPageSize;
// Smaller holes would save little, and would cut a file into many extents.
constexpr uint64_t kSmallestHoleBytes = 64 * kKiB;

uint64_t address_of(uint64_t offset) {
  return offset < kDeviceGapStart ? offset : offset + (kDeviceGapEnd - kDeviceGapStart);
}

bool fits(const PageMap& map, uint64_t memory_bytes) {
  // Below the gap, firmware may keep the last pages for itself.
  const bool has_same_end = memory_bytes > kDeviceGapStart ? map.memory_end == address_of(memory_bytes)
                                                           : map.memory_end <= memory_bytes;
  return has_same_end &&
         std::max({map.type_at, map.order_at, map.references_at}) <= PageMap::kEntryBytes - sizeof(uint64_t);
}

// Where the memory file has the entries of the largest block at `offset`.
std::optional<uint64_t> entries_of_block(const PageMap& map, uint64_t memory_bytes, uint64_t offset) {
  const uint64_t address = address_of(offset);
  const uint64_t section = address / PageMap::kSectionBytes;
  if (section >= map.sections.size() || map.sections[section] == 0 || map.sections[section] >= map.memory_end)
    return std::nullopt;
  uint64_t place =
      map.sections[section] + (address % PageMap::kSectionBytes / kPageSize * PageMap::kEntryBytes);
  if (place >= kDeviceGapEnd) place -= kDeviceGapEnd - kDeviceGapStart;
  if (place + (kPagesOfLargestBlock * PageMap::kEntryBytes) > memory_bytes) return std::nullopt;
  return place;
}

template <class Number>
Number field_of(std::string_view entries, uint64_t page, uint8_t at) {
  Number number = 0;
  std::memcpy(&number, &entries[(page * PageMap::kEntryBytes) + at], sizeof number);
  return number;
}

// How many pages the free block has that begins at this one, or 0.
uint64_t free_pages_at(const PageMap& map, std::string_view entries, uint64_t first) {
  if (field_of<int32_t>(entries, first, map.type_at) != map.free_type) return 0;
  const auto order = field_of<uint64_t>(entries, first, map.order_at);
  if (order > kLargestOrder || first % (uint64_t{1} << order) != 0) return 0;
  const uint64_t count = uint64_t{1} << order;
  // The guest may have stopped between marking the block and storing its order.
  for (uint64_t page = first; page < first + count; ++page) {
    if (field_of<int32_t>(entries, page, map.references_at) != 0) return 0;
  }
  return count;
}

}  // namespace

Extents find_free_pages(const PageMap& map, uint64_t memory_bytes, const Extents& candidates,
                        const MemoryReader& read) {
  Extents found;
  if (!fits(map, memory_bytes)) return found;
  std::string entries(kPagesOfLargestBlock * PageMap::kEntryBytes, '\0');
  uint64_t block = 0;
  for (const Extent& candidate : candidates) {
    block = std::max(block, candidate.offset / kLargestBlockBytes * kLargestBlockBytes);
    for (; block < candidate.end() && block + kLargestBlockBytes <= memory_bytes;
         block += kLargestBlockBytes) {
      const auto place = entries_of_block(map, memory_bytes, block);
      if (!place) continue;
      read(entries, *place);
      for (uint64_t page = 0; page < kPagesOfLargestBlock;) {
        const Extent extent{block + (page * kPageSize), free_pages_at(map, entries, page) * kPageSize};
        if (!found.empty() && found.back().end() == extent.offset) {
          found.back().bytes += extent.bytes;
        } else if (extent.bytes > 0) {
          found.push_back(extent);
        }
        page += std::max<uint64_t>(1, extent.bytes / kPageSize);
      }
    }
  }
  return found;
}

void punch_out_free_pages(const PageMap& map, const Path& memory_file) {
  const Fd file = open_file(memory_file, O_RDWR);
  const uint64_t size = fs::file_size(memory_file);
  const auto read = std::bind_front(read_exactly_at, file.get());
  for (const Extent& extent : find_free_pages(map, size, {{0, size}}, read)) {
    if (extent.bytes >= kSmallestHoleBytes) punch_hole(file.get(), extent);
  }
}

}  // namespace airlock::vm
