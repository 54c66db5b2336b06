#include "node/engines/qemu/dirty_pages.h"

#include <algorithm>

#include <sys/mman.h>

#include "base/os/arch.h"
#include "support.h"

namespace airlock::test {
namespace {

using vm::qemu::Search;
using DirtyPages = testing::TestWithParam<Search>;
INSTANTIATE_TEST_SUITE_P(EachWay, DirtyPages, testing::Values(Search::fastest, Search::portable));

TEST_P(DirtyPages, AreThoseWrittenAndNotThoseRead) {
  // More runs than one scan returns.
  constexpr size_t kScattered = 5000;
  constexpr size_t kSize = (3001 + (2 * kScattered)) * arch::kPageSize;
  const auto folder = scratch_folder();
  write_file(folder.path() / "base", std::string(kSize, 'b'));
  auto* memory = static_cast<char*>(::mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE,
                                           open_file(folder.path() / "base", O_RDONLY).get(), 0));
  ASSERT_NE(memory, MAP_FAILED);
  const ScopeExit unmap([&] { ::munmap(memory, kSize); });
  // Splits the mapping in two.
  ASSERT_EQ(::madvise(memory, 2000 * arch::kPageSize, MADV_DONTDUMP), 0);
  EXPECT_EQ(std::count(memory, memory + kSize, 'b'), static_cast<ptrdiff_t>(kSize));
  for (const size_t page : {0, 1023, 1024, 1999, 2000, 2999}) memory[(page * arch::kPageSize) + 7] = 'w';
  for (size_t i = 1; i <= kScattered; ++i) memory[(3000 + (2 * i)) * arch::kPageSize] = 's';

  const vm::qemu::ProcessMemory self{open_file("/proc/self/maps", O_RDONLY),
                                     open_file("/proc/self/pagemap", O_RDONLY),
                                     open_file("/proc/self/mem", O_RDONLY)};
  const Path capture = folder.path() / "capture";
  clone_file(folder.path() / "base", capture);
  EXPECT_EQ(vm::qemu::write_dirty_pages(self, folder.path() / "base", open_file(capture, O_WRONLY).get(),
                                        GetParam()),
            (6 + kScattered) * arch::kPageSize);
  EXPECT_TRUE(read_file(capture) == std::string_view(memory, kSize));
}

}  // namespace
}  // namespace airlock::test
