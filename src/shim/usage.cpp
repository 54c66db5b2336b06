#include "shim/usage.h"

#include <unistd.h>

#include "base/os/files.h"
#include "wire/machine_layout.h"

namespace airlock::shim {
namespace {

// The columns of a line, where one that is not a number is 0.
std::vector<uint64_t> numbers_in(std::string_view line) {
  std::vector<uint64_t> numbers;
  for (const auto word : split(trim(line), ' ')) {
    if (!word.empty()) numbers.push_back(parse_integer<uint64_t>(word).value_or(0));
  }
  return numbers;
}

}  // namespace

wire::VmmUsage measure_vmm(pid_t pid) {
  wire::VmmUsage usage;
  const std::string status = read_file(fmt::format("/proc/{}/status", pid));
  for (const auto line : split(status, '\n')) {
    const auto [name, value] = cut(line, ':');
    if (name == "RssAnon" || name == "VmSwap") usage.private_bytes += numbers_in(value.value()).at(0) * 1024;
  }

  // From after its name, which it chooses itself. The first column there is the third of proc_pid_stat(5).
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid));
  const auto columns = numbers_in(std::string_view(stat).substr(stat.rfind(')') + 1));
  usage.cpu_ms = (columns.at(11) + columns.at(12)) * 1000 / ::sysconf(_SC_CLK_TCK);

  const std::string links = read_file(fmt::format("/proc/{}/net/dev", pid));
  for (const auto line : split(links, '\n')) {
    const auto [name, counters] = cut(trim(line), ':');
    if (name != wire::kEgressLink.tap) continue;
    // What the tap has received, the guest has sent.
    usage.sent_bytes = numbers_in(counters.value()).at(0);
    usage.received_bytes = numbers_in(counters.value()).at(8);
  }
  return usage;
}

}  // namespace airlock::shim
