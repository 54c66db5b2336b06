#include "guest/usage.h"

#include <sys/statvfs.h>

#include "base/os/files.h"

namespace airlock::guest {
namespace {

// The numbers on the line of a file in /proc that starts with this label.
std::vector<uint64_t> numbers_after(std::string_view text, std::string_view label) {
  std::vector<uint64_t> numbers;
  for (const auto line : split(text, '\n')) {
    if (!line.starts_with(label)) continue;
    for (const auto word : split(line, ' ')) {
      if (const auto number = parse_integer<uint64_t>(word)) numbers.push_back(*number);
    }
  }
  return numbers;
}

struct Ticks {
  static Ticks read() {
    const auto ticks = numbers_after(read_file("/proc/stat"), "cpu ");
    const uint64_t busy = ticks.at(0) + ticks.at(1) + ticks.at(2) + ticks.at(5) + ticks.at(6);
    return {busy, busy + ticks.at(3) + ticks.at(4)};
  }
  uint64_t busy;
  uint64_t all;
};

}  // namespace

Task<wire::ResourceUse> measure_resources() {
  const Ticks before = Ticks::read();
  co_await sleep_for(100ms);
  const Ticks after = Ticks::read();
  const std::string memory = read_file("/proc/meminfo");
  const auto bytes = [&](std::string_view label) { return numbers_after(memory, label).at(0) * 1024; };
  struct statvfs disk{};
  check(::statvfs("/", &disk), "measure the disk");
  co_return wire::ResourceUse{.cpu_percent = static_cast<uint32_t>(
                                  100 * (after.busy - before.busy) /
                                  std::max({after.all - before.all, after.busy - before.busy, uint64_t{1}})),
                              .memory_bytes = bytes("MemTotal:"),
                              .memory_used_bytes = bytes("MemTotal:") - bytes("MemAvailable:"),
                              .memory_cache_bytes = bytes("Cached:"),
                              .disk_bytes = disk.f_blocks * disk.f_frsize,
                              .disk_used_bytes = (disk.f_blocks - disk.f_bfree) * disk.f_frsize};
}

}  // namespace airlock::guest
