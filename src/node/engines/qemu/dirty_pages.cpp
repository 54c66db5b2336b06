#include "node/engines/qemu/dirty_pages.h"

#include <algorithm>
#include <sstream>

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/arch.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::vm::qemu {
namespace {

using arch::kPageSize;

constexpr uint64_t kStep = 4 * kMiB;

// Addresses in the process, laid out as the kernel's page_region.
struct PageRun {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t categories = 0;
};

struct Mapping {
  uint64_t address = 0;
  uint64_t length = 0;
  uint64_t offset = 0;
};

// The kernel splits a mapping wherever its flags differ, so there can be several, which together must be the
// file.
std::vector<Mapping> mappings_of(int maps, const Path& file) {
  struct stat status{};
  check(::stat(file.c_str(), &status), "examine {}", file.native());
  const std::string listing = read_all(maps, 64 * kMiB);
  std::vector<Mapping> mappings;
  uint64_t covered = 0;
  for (const auto line : split(listing, '\n')) {
    Mapping mapping;
    uint64_t end = 0;
    char dash = 0;
    std::string mode;
    std::string device;
    ino_t inode = 0;
    std::istringstream(std::string(line)) >> std::hex >> mapping.address >> dash >> end >> mode >>
        mapping.offset >> device >> std::dec >> inode;
    if (inode != status.st_ino || mode != "rw-p" || mapping.offset != covered) continue;
    mapping.length = end - mapping.address;
    covered += mapping.length;
    mappings.push_back(mapping);
  }
  if (covered != static_cast<uint64_t>(status.st_size))
    fail(Code::bad_peer, "cannot find the guest's memory in the VMM");
  return mappings;
}

// The bits of a pagemap entry, from the kernel's Documentation/admin-guide/mm/pagemap.rst.
bool is_dirty(uint64_t entry) {
  constexpr uint64_t kPresent = 1ULL << 63;
  constexpr uint64_t kSwapped = 1ULL << 62;
  constexpr uint64_t kFileBacked = 1ULL << 61;
  return (entry & (kPresent | kSwapped)) != 0 && (entry & kFileBacked) == 0;
}

void read_exactly_at(int file, void* buffer, size_t size, uint64_t offset) {
  const ssize_t count =
      check(::pread(file, buffer, size, static_cast<off_t>(offset)), "read the VMM's memory");
  if (static_cast<size_t>(count) != size) fail(Code::unreachable, "the VMM ended during the capture");
}

// It takes time for every page of the mapping, touched or not.
std::vector<PageRun> read_dirty_pages(int pagemap, const Mapping& mapping) {
  std::vector<PageRun> runs;
  std::vector<uint64_t> entries;
  for (uint64_t done = 0; done < mapping.length; done += kStep) {
    const uint64_t start = mapping.address + done;
    entries.resize(std::min(kStep, mapping.length - done) / kPageSize);
    read_exactly_at(pagemap, entries.data(), entries.size() * sizeof(uint64_t),
                    start / kPageSize * sizeof(uint64_t));
    const auto address = [&](auto entry) { return start + ((entry - entries.begin()) * kPageSize); };
    for (auto first = std::ranges::find_if(entries, is_dirty); first != entries.end();) {
      const auto last = std::find_if_not(first, entries.end(), is_dirty);
      runs.push_back({address(first), address(last)});
      first = std::find_if(last, entries.end(), is_dirty);
    }
  }
  return runs;
}

// With PAGEMAP_SCAN, which passes over what was never touched. Empty before Linux 6.7.
std::optional<std::vector<PageRun>> scan_for_dirty_pages(int pagemap, const Mapping& mapping) {
  // The kernel's pm_scan_arg, which Debian 12's headers lack.
  struct Scan {
    uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
  };
  constexpr uint64_t kFile = 1 << 2;
  constexpr uint64_t kPresent = 1 << 3;
  constexpr uint64_t kSwapped = 1 << 4;

  std::vector<PageRun> runs;
  std::vector<PageRun> found(4096);
  Scan scan{.size = sizeof scan,
            .start = mapping.address,
            .end = mapping.address + mapping.length,
            .vec = reinterpret_cast<uint64_t>(found.data()),
            .vec_len = found.size(),
            .category_inverted = kFile,
            .category_mask = kFile,
            .category_anyof_mask = kPresent | kSwapped,
            .return_mask = kFile};
  for (; scan.start < scan.end; scan.start = scan.walk_end) {
    const int count = ::ioctl(pagemap, _IOWR('f', 16, Scan), &scan);
    if (count < 0) return std::nullopt;
    runs.insert(runs.end(), found.begin(), found.begin() + count);
    if (static_cast<size_t>(count) < found.size()) break;
  }
  // A scan of a process that has ended finds nothing, where a read fails.
  uint64_t entry = 0;
  read_exactly_at(pagemap, &entry, sizeof entry, mapping.address / kPageSize * sizeof entry);
  return runs;
}

}  // namespace

uint64_t write_dirty_pages(const ProcessMemory& process, const Path& mapped_file, int target, Search search) {
  std::string pages;
  uint64_t written = 0;
  for (const Mapping& mapping : mappings_of(process.maps.get(), mapped_file)) {
    auto runs =
        search == Search::fastest ? scan_for_dirty_pages(process.pagemap.get(), mapping) : std::nullopt;
    if (!runs) runs = read_dirty_pages(process.pagemap.get(), mapping);
    for (const PageRun& run : *runs) {
      for (uint64_t at = run.start; at < run.end; at += pages.size()) {
        pages.resize(std::min(kStep, run.end - at));
        read_exactly_at(process.mem.get(), pages.data(), pages.size(), at);
        write_all_at(target, pages, static_cast<off_t>(mapping.offset + at - mapping.address));
        written += pages.size();
      }
    }
  }
  return written;
}

}  // namespace airlock::vm::qemu
