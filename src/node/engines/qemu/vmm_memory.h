// QEMU maps the memory file privately, so the pages that the guest has written are exactly those that the
// kernel has had to copy. Finding them needs no help from QEMU, and no dirty log that a failed capture could
// lose.
#pragma once

#include <optional>
#include <span>

#include "base/os/extents.h"
#include "base/os/fd.h"

namespace airlock::vm::qemu {

// Those files of /proc/PID.
struct ProcessFiles {
  Fd maps;
  Fd pagemap;
  Fd mem;
};

// `portable` is what `fastest` falls back to on an older kernel, or in another PID namespace than the
// process's.
enum class Method : uint8_t { fastest, portable };

// A process's private mapping of a file, addressed by the file's offsets. All of it blocks.
class VmmMemory {
 public:
  VmmMemory(ProcessFiles process, const Path& mapped_file, Method method = Method::fastest);

  uint64_t size() const { return mappings_.back().offset + mappings_.back().length; }
  // The pages that the process has written, in order.
  Extents find_dirty_pages() const;
  // Puts the extents into `buffer`, one after the other. Several threads may call it at once.
  void read(std::span<const Extent> extents, std::span<char> buffer) const;

  // The kernel splits a mapping wherever its flags differ, so there can be several, which together are the
  // file.
  struct Mapping {
    uint64_t address = 0;
    uint64_t length = 0;
    uint64_t offset = 0;
  };

 private:
  void require_alive() const;

  ProcessFiles process_;
  Method method_;
  std::vector<Mapping> mappings_;
  std::optional<pid_t> pid_;
};

}  // namespace airlock::vm::qemu
