// Saves the pages that a guest has written and still uses. While the guest is paused they are only copied to
// a buffer, which takes a fraction of the time that a write to a file does.
#pragma once

#include <memory>

#include "node/engines/qemu/vmm_memory.h"
#include "wire/agent.h"

namespace airlock::vm::qemu {

// All of it blocks.
class MemoryCapture {
 public:
  // The guest may be running. `file` is a clone of the one that the VMM has mapped.
  MemoryCapture(VmmMemory memory, wire::PageMap page_map, Fd file, uint64_t largest_buffer);

  // The guest must be paused. What does not fit in the buffer is written to the file at once.
  void copy();
  // The guest may be running again.
  void write_buffer();

 private:
  struct Unmap {
    size_t size;
    void operator()(char* buffer) const;
  };

  Extents find_pages_to_save() const;
  void write(const Extents& extents, std::string_view bytes) const;

  VmmMemory memory_;
  wire::PageMap page_map_;
  Fd file_;
  std::unique_ptr<char, Unmap> buffer_;
  std::vector<Extents> buffered_;  // The batches that the buffer holds, each in a slot of the same size.
};

}  // namespace airlock::vm::qemu
