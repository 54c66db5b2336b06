// QEMU maps the memory file privately, so the pages that the guest has written are exactly those that the
// kernel has had to copy. Finding them needs no help from QEMU, and no dirty log that a failed capture could
// lose.
#pragma once

#include "base/os/fd.h"

namespace airlock::vm::qemu {

struct ProcessMemory {
  Fd maps;
  Fd pagemap;
  Fd mem;
};

// `portable` is what `fastest` falls back to on older kernels.
enum class Search : uint8_t { fastest, portable };

// Writes those pages of `mapped_file` into `target`, at the same offsets. The process must not be writing.
// Returns how many bytes that was.
uint64_t write_dirty_pages(const ProcessMemory& process, const Path& mapped_file, int target,
                           Search search = Search::fastest);

}  // namespace airlock::vm::qemu
