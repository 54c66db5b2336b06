// Finds the pages that a stopped guest's kernel has on its free lists. Their content is of no use to it, so a
// capture need not keep it. That would not hold under `init_on_free` or `page_poison`, which Airlock's kernel
// does not use. A guest that lies about them can only damage its own copies.
#pragma once

#include <functional>
#include <span>

#include "base/os/fd.h"
#include "wire/agent.h"

namespace airlock::vm {

// Reads the guest's memory, by its offsets in the memory file.
using MemoryReader = std::function<void(std::span<char> buffer, uint64_t offset)>;

// The free pages among `candidates`, which are in order, and perhaps some near them. It finds none if the map
// does not fit a memory of this size.
Extents find_free_pages(const wire::PageMap& map, uint64_t memory_bytes, const Extents& candidates,
                        const MemoryReader& read);

// Gives the filesystem back the space of the free pages in a memory file. Blocks.
void punch_out_free_pages(const wire::PageMap& map, const Path& memory_file);

}  // namespace airlock::vm
