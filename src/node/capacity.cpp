#include "node/capacity.h"

#include <algorithm>
#include <thread>

#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/os/cgroup_files.h"
#include "base/os/files.h"
#include "base/units.h"
#include "store/storage.h"

namespace airlock::node {
namespace {

constexpr uint64_t kLeastMemoryMib = 192;
constexpr uint64_t kLeastDiskMib = 64;
constexpr uint64_t kDiskReserveMib = 256;
constexpr uint64_t kCatalogReserveBytes = 4 * kMiB;
// Firecracker's limit, applied to every engine so that they behave the same.
constexpr uint32_t kMostCpus = 32;

// The number after `label`, at the start of a line of a file such as /proc/meminfo.
uint64_t figure_in(const Path& file, std::string_view label) {
  const std::string text = read_file_if_present(file).value_or("");
  for (const auto line : split(text, '\n')) {
    if (line.starts_with(label))
      return parse_integer<uint64_t>(cut(trim(line.substr(label.size())), ' ').before).value_or(0);
  }
  return 0;
}

// Where each version of cgroups has a limit, and the memory that the kernel cannot take back.
struct MemoryController {
  const char* name;
  const char* limit_file;
  const char* anonymous_label;
};
constexpr std::array<MemoryController, 2> kMemoryControllers{
    {{"", "memory.max", "anon "}, {"memory", "memory.limit_in_bytes", "total_rss "}}};

}  // namespace

Capacity Capacity::measure(const store::Layout& layout) {
  struct sysinfo system{};
  check(::sysinfo(&system), "measure memory");
  return {std::thread::hardware_concurrency(), system.totalram * system.mem_unit / kMiB,
          store::free_bytes(layout) / kMiB};
}

void Capacity::require_room_for(MachineSize size) const {
  if (size.cpus < 1) fail(Code::invalid_request, "a sandbox needs at least 1 CPU");
  if (size.memory_mib < kLeastMemoryMib)
    fail(Code::invalid_request, "a sandbox needs at least {} of memory", format_mib(kLeastMemoryMib));
  if (size.disk_mib < kLeastDiskMib)
    fail(Code::invalid_request, "a sandbox needs at least {} of disk", format_mib(kLeastDiskMib));

  constexpr Code kShort = Code::insufficient_resources;
  if (size.cpus > std::min(cpus, kMostCpus))
    fail(kShort, "cannot give {} CPUs: this host can give {}", size.cpus, std::min(cpus, kMostCpus));
  if (size.memory_mib > memory_mib)
    fail(kShort, "cannot give {} of memory: this host has {}", format_mib(size.memory_mib),
         format_mib(memory_mib));
  if (free_disk_mib < kDiskReserveMib)
    fail(Code::disk_full, "the state folder's disk has only {} free: make room there",
         format_mib(free_disk_mib));
  // The default is only a ceiling, which nobody asked to have in full.
  if (size.disk_mib > std::max(free_disk_mib, kDefaultSize.disk_mib)) {
    fail(kShort, "cannot give {} of disk: the state folder's disk has {} free", format_mib(size.disk_mib),
         format_mib(free_disk_mib));
  }
}

bool host_has_idle_cpu() {
  // "0.52 0.58 0.59 3/467 12345" has three tasks that want a CPU, the reader among them.
  const std::string load = read_file("/proc/loadavg");
  return parse_integer<long>(cut(split(load, ' ').at(3), '/').before) <= ::sysconf(_SC_NPROCESSORS_ONLN);
}

uint64_t available_memory_mib() { return figure_in("/proc/meminfo", "MemAvailable:") / 1024; }

HostMemory HostMemory::measure() {
  const uint64_t total_mib = std::max<uint64_t>(1, figure_in("/proc/meminfo", "MemTotal:") / 1024);
  HostMemory memory{.available_mib = available_memory_mib()};
  memory.available_percent = memory.available_mib * 100 / total_mib;
  for (const auto& [name, limit_file, anonymous_label] : kMemoryControllers) {
    for (Path cgroup = own_cgroup(name);; cgroup = cgroup.parent_path()) {
      const Path folder = Path("/sys/fs/cgroup") / name / cgroup;
      const uint64_t limit_mib = figure_in(folder / limit_file, "") / kMiB;
      if (limit_mib > 0 && limit_mib < total_mib) {
        const uint64_t left_mib =
            limit_mib - std::min(limit_mib, figure_in(folder / "memory.stat", anonymous_label) / kMiB);
        memory = {std::min(memory.available_mib, left_mib),
                  std::min(memory.available_percent, left_mib * 100 / limit_mib)};
      }
      if (cgroup.empty()) break;
    }
  }
  return memory;
}

DiskSpace::DiskSpace(store::Layout layout)
    : layout_(std::move(layout)),
      reflinks_(supports_reflinks(layout_.data())),
      keeper_(store::space_of(layout_)) {}

DiskSpace::Promise DiskSpace::promise(uint64_t bytes) {
  const uint64_t promised = keeper_.promised_bytes += bytes;
  Promise promise(this, {bytes});
  const uint64_t needed = promised + (kDiskReserveMib * kMiB);
  const disk::Space& space = keeper_.space();
  if (space.writable_bytes() < needed && space.free_bytes() >= needed) space.adjust_pool(promised);
  if (space.has_pool() && fs::space(layout_.home()).available < kCatalogReserveBytes)
    fail(Code::disk_full, "the state folder's disk has no room for the catalog: make room there");
  if (space.writable_bytes() < needed) {
    fail(Code::disk_full,
         "the state folder's disk has only {} free, and this needs {}, including a reserve of {} for running "
         "sandboxes: make room there, or remove sandboxes or snapshots",
         format_mib(space.free_bytes() / kMiB), format_mib(needed / kMiB), format_mib(kDiskReserveMib));
  }
  return promise;
}

DiskSpace::Promise DiskSpace::promise_clone_of(const Path& file) {
  return promise(reflinks_ ? 0 : allocated_bytes(file));
}

}  // namespace airlock::node
