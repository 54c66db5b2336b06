#include "node/engines/qemu/vmm_memory.h"

#include <algorithm>
#include <climits>
#include <sstream>

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::vm::qemu {
namespace {

using arch::kPageSize;
using Mapping = VmmMemory::Mapping;

constexpr uint64_t kStep = 4 * kMiB;

// Addresses in the process, laid out as the kernel's page_region.
struct PageRun {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t categories = 0;
};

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
  if (mappings.empty() || covered != static_cast<uint64_t>(status.st_size))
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

// Empty if that number means another process to us.
std::optional<pid_t> pid_of(int process_file) {
  const Path path = fs::read_symlink(path_of(process_file));
  return is_file_at(path, process_file) ? parse_integer<pid_t>(path.parent_path().filename().native())
                                        : std::nullopt;
}

// It takes time for every page of the mapping, touched or not.
std::vector<PageRun> read_dirty_pages(int pagemap, const Mapping& mapping) {
  std::vector<PageRun> runs;
  std::vector<uint64_t> entries;
  for (uint64_t done = 0; done < mapping.length; done += kStep) {
    const uint64_t start = mapping.address + done;
    entries.resize(std::min(kStep, mapping.length - done) / kPageSize);
    read_exactly_at(pagemap, {reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(uint64_t)},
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
  return runs;
}

}  // namespace

VmmMemory::VmmMemory(ProcessFiles process, const Path& mapped_file, Method method)
    : process_(std::move(process)),
      method_(method),
      mappings_(mappings_of(process_.maps.get(), mapped_file)),
      pid_(method == Method::fastest ? pid_of(process_.mem.get()) : std::nullopt) {}

// A scan of a process that has ended finds nothing, and its PID may be another's by then. This read fails.
void VmmMemory::require_alive() const {
  std::array<char, sizeof(uint64_t)> entry{};
  if (::pread(process_.pagemap.get(), entry.data(), entry.size(), 0) <= 0)
    fail(Code::unreachable, "the VMM ended during the capture");
}

Extents VmmMemory::find_dirty_pages() const {
  Extents dirty;
  for (const Mapping& mapping : mappings_) {
    auto runs =
        method_ == Method::fastest ? scan_for_dirty_pages(process_.pagemap.get(), mapping) : std::nullopt;
    if (!runs) runs = read_dirty_pages(process_.pagemap.get(), mapping);
    for (const PageRun& run : *runs)
      dirty.push_back({mapping.offset + (run.start - mapping.address), run.end - run.start});
  }
  require_alive();
  return dirty;
}

void VmmMemory::read(std::span<const Extent> extents, std::span<char> buffer) const {
  std::vector<iovec> pieces;
  for (const Extent& extent : extents) {
    for (const Mapping& mapping : mappings_) {
      const uint64_t start = std::max(extent.offset, mapping.offset);
      const uint64_t end = std::min(extent.end(), mapping.offset + mapping.length);
      if (start < end)
        pieces.push_back({std::bit_cast<void*>(mapping.address + (start - mapping.offset)), end - start});
    }
  }
  for (std::span<const iovec> rest = pieces; !rest.empty();) {
    const auto batch = rest.first(std::min<size_t>(rest.size(), IOV_MAX));
    rest = rest.subspan(batch.size());
    // This copies each page once, where /proc/PID/mem copies it twice.
    const iovec ours{buffer.data(), buffer.size()};
    size_t copied =
        pid_ ? std::max<ssize_t>(0, ::process_vm_readv(*pid_, &ours, 1, batch.data(), batch.size(), 0)) : 0;
    for (const iovec& piece : batch) {
      if (copied < piece.iov_len)
        read_exactly_at(process_.mem.get(), buffer.first(piece.iov_len),
                        std::bit_cast<uint64_t>(piece.iov_base));
      copied -= std::min(copied, piece.iov_len);
      buffer = buffer.subspan(piece.iov_len);
    }
  }
  require_alive();
}

}  // namespace airlock::vm::qemu
