#include "vm/qemu/dirty_pages.h"

#include <algorithm>
#include <sstream>

#include <sys/stat.h>
#include <unistd.h>

#include "base/arch.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::vm::qemu {
namespace {

using arch::kPageSize;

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

}  // namespace

uint64_t write_dirty_pages(const ProcessMemory& process, const Path& mapped_file, int target) {
  constexpr uint64_t kStep = 4 * kMiB;
  std::vector<uint64_t> entries;
  std::string pages;
  uint64_t written = 0;
  for (const Mapping& mapping : mappings_of(process.maps.get(), mapped_file)) {
    for (uint64_t done = 0; done < mapping.length; done += kStep) {
      entries.resize(std::min(kStep, mapping.length - done) / kPageSize);
      read_exactly_at(process.pagemap.get(), entries.data(), entries.size() * sizeof(uint64_t),
                      (mapping.address + done) / kPageSize * sizeof(uint64_t));
      for (auto run = std::ranges::find_if(entries, is_dirty); run != entries.end();) {
        const auto run_end = std::find_if_not(run, entries.end(), is_dirty);
        const uint64_t at = done + ((run - entries.begin()) * kPageSize);
        pages.resize((run_end - run) * kPageSize);
        read_exactly_at(process.mem.get(), pages.data(), pages.size(), mapping.address + at);
        write_all_at(target, pages, static_cast<off_t>(mapping.offset + at));
        written += pages.size();
        run = std::find_if(run_end, entries.end(), is_dirty);
      }
    }
  }
  return written;
}

}  // namespace airlock::vm::qemu
