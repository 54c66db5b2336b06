#include "node/engines/qemu/memory_capture.h"

#include <algorithm>
#include <cstring>

#include <sys/mman.h>

#include "base/os/arch.h"
#include "base/units.h"
#include "node/vm/free_pages.h"
#include "support.h"

namespace airlock::test {
namespace {

using arch::kPageSize;
using vm::qemu::Method;

constexpr size_t kSize = 64 * kMiB;
constexpr uint64_t kEntriesAt = 4 * kMiB;
constexpr int32_t kFreeType = -77;

wire::PageMap page_map() {
  return {.sections = {kEntriesAt},
          .memory_end = kSize,
          .type_at = 48,
          .order_at = 40,
          .references_at = 52,
          .free_type = kFreeType};
}

// This process stands in for the VMM.
class MappedMemory {
 public:
  MappedMemory() {
    write_file(base(), std::string(kSize, '\0'));
    bytes = static_cast<char*>(
        ::mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE, open_file(base(), O_RDONLY).get(), 0));
    // Splits the mapping in two.
    check(::madvise(bytes, 2000 * kPageSize, MADV_DONTDUMP), "split a mapping");
  }
  MappedMemory(const MappedMemory&) = delete;
  MappedMemory& operator=(const MappedMemory&) = delete;
  ~MappedMemory() { ::munmap(bytes, kSize); }

  Path base() const { return folder_.path() / "base"; }
  Path capture() const { return folder_.path() / "capture"; }
  vm::qemu::VmmMemory open(Method method = Method::fastest) const {
    return {{open_file("/proc/self/maps", O_RDONLY), open_file("/proc/self/pagemap", O_RDONLY),
             open_file("/proc/self/mem", O_RDONLY)},
            base(),
            method};
  }
  vm::qemu::MemoryCapture begin_capture(wire::PageMap map, uint64_t buffer,
                                        Method method = Method::fastest) const {
    clone_file(base(), capture());
    return {open(method), std::move(map), open_file(capture(), O_WRONLY), buffer};
  }

  template <class Number>
  void set_field(uint64_t page, size_t at, Number value) const {
    std::memcpy(bytes + kEntriesAt + (page * wire::PageMap::kEntryBytes) + at, &value, sizeof value);
  }
  void mark_free(uint64_t page, uint64_t order) const {
    set_field(page, page_map().type_at, kFreeType);
    set_field(page, page_map().order_at, order);
  }
  Extents free_pages(const wire::PageMap& map) const {
    return vm::find_free_pages(map, kSize, {{0, kSize}}, [&](std::span<char> buffer, uint64_t offset) {
      std::string_view(bytes, kSize).substr(offset, buffer.size()).copy(buffer.data(), buffer.size());
      EXPECT_LE(offset + buffer.size(), kSize);
    });
  }

  char* bytes = nullptr;

 private:
  OwnedFolder folder_ = scratch_folder();
};

using MemoryCapture = testing::TestWithParam<std::tuple<Method, uint64_t>>;
INSTANTIATE_TEST_SUITE_P(EachWayAndBuffer, MemoryCapture,
                         testing::Combine(testing::Values(Method::fastest, Method::portable),
                                          testing::Values(0, 8 * kMiB, kSize)));

TEST_P(MemoryCapture, HasThePagesAsTheyWereDuringThePause) {
  const auto [method, buffer] = GetParam();
  const MappedMemory memory;
  EXPECT_EQ(std::count(memory.bytes, memory.bytes + kSize, '\0'), static_cast<ptrdiff_t>(kSize));
  for (const size_t page : {0, 1023, 1024, 1999, 2000, 2999}) memory.bytes[(page * kPageSize) + 7] = 'w';
  auto capture = memory.begin_capture({}, buffer, method);
  // More runs than one scan returns.
  constexpr size_t kScattered = 5000;
  for (size_t i = 1; i <= kScattered; ++i) memory.bytes[(3000 + (2 * i)) * kPageSize] = static_cast<char>(i);
  uint64_t dirty_bytes = 0;
  for (const Extent& extent : memory.open(method).find_dirty_pages()) dirty_bytes += extent.bytes;
  EXPECT_EQ(dirty_bytes, (6 + kScattered) * kPageSize);

  capture.copy();
  const std::string paused(memory.bytes, kSize);
  std::memset(memory.bytes, 'l', kSize);
  capture.write_buffer();
  EXPECT_TRUE(read_file(memory.capture()) == paused);
}

TEST(FreePages, AreLeftOutOfACaptureOrPunchedOutOfItsFile) {
  const MappedMemory memory;
  std::memset(memory.bytes + (8 * kMiB), 'w', 8 * kMiB);
  memory.mark_free(2048 + 512, 9);
  memory.mark_free(3072, 4);
  std::string expected(memory.bytes, kSize);
  write_file(memory.base().parent_path() / "whole", expected);
  expected.replace((2048 + 512) * kPageSize, (512 + 16) * kPageSize, (512 + 16) * kPageSize, '\0');

  auto capture = memory.begin_capture(page_map(), kSize);
  capture.copy();
  capture.write_buffer();
  EXPECT_TRUE(read_file(memory.capture()) == expected);
  vm::punch_out_free_pages(page_map(), memory.base().parent_path() / "whole");
  EXPECT_TRUE(read_file(memory.base().parent_path() / "whole") == expected);
}

TEST(FreePages, AreOnlyThoseOfBlocksThatTheKernelCouldHaveMade) {
  const MappedMemory memory;
  memory.mark_free(8, 3);
  memory.mark_free(17, 1);  // Not aligned.
  memory.mark_free(32, 2);  // One of its pages is in use.
  memory.set_field(35, page_map().references_at, 1);
  memory.mark_free(2048, 11);
  memory.mark_free(4096, UINT64_MAX);
  EXPECT_THAT(memory.free_pages(page_map()), ElementsAre(Extent{8 * kPageSize, 8 * kPageSize}));
}

TEST(FreePages, NoneAreFoundWithAMapThatDoesNotFit) {
  const MappedMemory memory;
  memory.mark_free(8, 3);
  for (const auto& change : std::vector<std::function<void(wire::PageMap&)>>{
           [](auto& map) { map.sections.clear(); }, [](auto& map) { map.sections = {kSize - 1}; },
           [](auto& map) { map.sections = {UINT64_MAX}; }, [](auto& map) { map.memory_end = UINT64_MAX; },
           [](auto& map) { map.order_at = 57; }}) {
    wire::PageMap map = page_map();
    change(map);
    EXPECT_THAT(memory.free_pages(map), ElementsAre());
  }
}

}  // namespace
}  // namespace airlock::test
