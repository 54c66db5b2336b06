#include "guest/system/page_map.h"

#include <algorithm>

#include <elf.h>

#include "base/os/arch.h"
#include "base/os/files.h"

namespace airlock::guest {
namespace {

using arch::PageTable;
using wire::PageMap;

class KernelCore {
 public:
  KernelCore() {
    const auto header = read<Elf64_Ehdr>(0);
    for (size_t i = 0; i < header.e_phnum; ++i) {
      const auto segment = read<Elf64_Phdr>(header.e_phoff + (i * sizeof(Elf64_Phdr)));
      if (segment.p_type == PT_LOAD && segment.p_paddr != UINT64_MAX) memory_.push_back(segment);
      if (segment.p_type != PT_NOTE) continue;
      notes_.resize(segment.p_filesz);
      read_exactly_at(file_.get(), notes_, segment.p_offset);
    }
  }

  // For a line such as "SIZE(page)=64".
  template <class Number>
  Number fact(std::string_view name, int base = 10) const {
    const std::string label = fmt::format("\n{}=", name);
    const size_t at = notes_.find(label);
    const std::string_view rest =
        at != std::string::npos ? std::string_view(notes_).substr(at + label.size()) : "";
    const auto number = parse_integer<Number>(cut(rest, '\n').before, base);
    if (!number) fail(Code::internal, "the kernel's vmcoreinfo has no {}", name);
    return *number;
  }

  uint64_t memory_end() const {
    uint64_t end = 0;
    for (const auto& segment : memory_) end = std::max(end, segment.p_paddr + segment.p_memsz);
    return end;
  }

  // The physical address of the huge page at a kernel address, or 0 if none is there.
  uint64_t huge_page_at(uint64_t address) const {
    const auto top = fact<uint64_t>("SYMBOL(init_top_pgt)", 16);
    const Elf64_Phdr& image = segment_with(&Elf64_Phdr::p_vaddr, top);
    uint64_t table = image.p_paddr + (top - image.p_vaddr);
    for (int level = fact<int>("NUMBER(pgtable_l5_enabled)") != 0 ? 3 : 2; level >= 0; --level) {
      const uint64_t index = address >> (PageTable::kHugePageBits + (level * PageTable::kIndexBits));
      const uint64_t place = table + (index % (1U << PageTable::kIndexBits) * sizeof(uint64_t));
      const Elf64_Phdr& segment = segment_with(&Elf64_Phdr::p_paddr, place);
      const auto entry = read<uint64_t>(segment.p_offset + (place - segment.p_paddr));
      if ((entry & PageTable::kPresent) == 0 || ((entry & PageTable::kHuge) != 0) != (level == 0)) return 0;
      table = entry & PageTable::kAddressMask;
    }
    return table >> PageTable::kHugePageBits << PageTable::kHugePageBits;
  }

 private:
  template <class T>
  T read(uint64_t offset) const {
    T value{};
    read_exactly_at(file_.get(), {reinterpret_cast<char*>(&value), sizeof value}, offset);
    return value;
  }

  const Elf64_Phdr& segment_with(Elf64_Addr Elf64_Phdr::* start, uint64_t address) const {
    const auto found = std::ranges::find_if(
        memory_, [&](const auto& segment) { return address - segment.*start < segment.p_memsz; });
    if (found == memory_.end()) fail(Code::internal, "/proc/kcore lacks the address {:#x}", address);
    return *found;
  }

  Fd file_ = open_file("/proc/kcore", O_RDONLY);
  std::vector<Elf64_Phdr> memory_;  // The segments that have a physical address.
  std::string notes_;
};

}  // namespace

PageMap read_page_map() {
  // So the entries of one section fill one huge page.
  constexpr uint64_t kSectionEntriesBytes = PageMap::kSectionBytes / arch::kPageSize * PageMap::kEntryBytes;
  static_assert(kSectionEntriesBytes == uint64_t{1} << PageTable::kHugePageBits);
  const KernelCore core;
  const auto entries = core.fact<uint64_t>("SYMBOL(vmemmap)", 16);
  if (core.fact<uint64_t>("SIZE(page)") != PageMap::kEntryBytes || entries % kSectionEntriesBytes != 0)
    return {};
  PageMap map{.memory_end = core.memory_end(),
              .type_at = core.fact<uint8_t>("OFFSET(page._mapcount)"),
              .order_at = core.fact<uint8_t>("OFFSET(page.private)"),
              .references_at = core.fact<uint8_t>("OFFSET(page._refcount)"),
              .free_type = core.fact<int32_t>("NUMBER(PAGE_BUDDY_MAPCOUNT_VALUE)")};
  for (uint64_t section = 0; section * PageMap::kSectionBytes < map.memory_end; ++section)
    map.sections.push_back(core.huge_page_at(entries + (section * kSectionEntriesBytes)));
  return map;
}

}  // namespace airlock::guest
