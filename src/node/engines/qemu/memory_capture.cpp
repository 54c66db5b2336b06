#include "node/engines/qemu/memory_capture.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include <sys/mman.h>

#include "base/units.h"
#include "node/vm/free_pages.h"

namespace airlock::vm::qemu {
namespace {

constexpr uint64_t kBatchBytes = 2 * kMiB;
// For what the guest writes between the making of the buffer and its pause.
constexpr uint64_t kSpareBatches = 8;
// More would only wait for the memory bus.
constexpr size_t kMostThreads = 4;

// Each but the last has exactly kBatchBytes.
std::vector<Extents> in_batches(const Extents& extents) {
  std::vector<Extents> batches;
  uint64_t room = 0;
  for (Extent rest : extents) {
    while (rest.bytes > 0) {
      if (room == 0) {
        batches.emplace_back();
        room = kBatchBytes;
      }
      const uint64_t bytes = std::min(room, rest.bytes);
      batches.back().push_back({rest.offset, bytes});
      rest = {rest.offset + bytes, rest.bytes - bytes};
      room -= bytes;
    }
  }
  return batches;
}

}  // namespace

void MemoryCapture::Unmap::operator()(char* buffer) const { ::munmap(buffer, size); }

MemoryCapture::MemoryCapture(VmmMemory memory, wire::PageMap page_map, Fd file, uint64_t largest_buffer)
    : memory_(std::move(memory)),
      page_map_(std::move(page_map)),
      file_(std::move(file)),
      buffer_(nullptr, {0}) {
  if (largest_buffer < kBatchBytes) return;
  const uint64_t slots =
      std::min(in_batches(find_pages_to_save()).size() + kSpareBatches, largest_buffer / kBatchBytes);
  const size_t size = slots * kBatchBytes;
  void* buffer = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer == MAP_FAILED) return;
  buffer_ = {static_cast<char*>(buffer), {size}};
  // Its page faults would otherwise come during the pause.
  for (const int advice : {MADV_HUGEPAGE, MADV_DONTFORK, MADV_POPULATE_WRITE})
    ::madvise(buffer, size, advice);
}

Extents MemoryCapture::find_pages_to_save() const {
  const Extents dirty = memory_.find_dirty_pages();
  const auto read = [&](std::span<char> buffer, uint64_t offset) {
    memory_.read(Extents{{offset, buffer.size()}}, buffer);
  };
  return without(dirty, find_free_pages(page_map_, memory_.size(), dirty, read));
}

void MemoryCapture::copy() {
  buffered_ = in_batches(find_pages_to_save());
  std::string overflow;
  const size_t slots = std::min(buffered_.size(), buffer_.get_deleter().size / kBatchBytes);
  for (const Extents& batch : std::span(buffered_).subspan(slots)) {
    overflow.resize(kBatchBytes);
    memory_.read(batch, overflow);
    write(batch, overflow);
  }
  buffered_.resize(slots);
  std::atomic<size_t> next = 0;
  const auto fill_slots = [&] {
    for (size_t slot = next++; slot < buffered_.size(); slot = next++)
      memory_.read(buffered_[slot], {buffer_.get() + (slot * kBatchBytes), kBatchBytes});
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min<size_t>({kMostThreads, std::thread::hardware_concurrency(), buffered_.size()}))
    helpers.push_back(std::async(std::launch::async, fill_slots));
  fill_slots();
  for (auto& helper : helpers) helper.get();
}

void MemoryCapture::write_buffer() {
  for (size_t slot = 0; slot < buffered_.size(); ++slot)
    write(buffered_[slot], {buffer_.get() + (slot * kBatchBytes), kBatchBytes});
}

void MemoryCapture::write(const Extents& extents, std::string_view bytes) const {
  for (const Extent& extent : extents)
    write_all_at(file_.get(), take_up_to(bytes, extent.bytes), static_cast<off_t>(extent.offset));
}

}  // namespace airlock::vm::qemu
