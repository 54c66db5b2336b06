#include "guest/commands/cgroups.h"

#include <algorithm>
#include <csignal>

#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/cgroup_files.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::guest {
namespace {

constexpr std::string_view kResidentPrefix = "resident-";

Path commands_cgroup() { return "/sys/fs/cgroup/airlock"; }

}  // namespace

void prepare_cgroups() {
  const Path parent = commands_cgroup();
  write_file(parent.parent_path() / "cgroup.subtree_control", "+cpu +memory +pids");
  fs::create_directory(parent);
  write_file(parent / "cgroup.subtree_control", "+memory");

  struct sysinfo system{};
  check(::sysinfo(&system), "measure memory");
  const uint64_t free = system.freeram * system.mem_unit;
  write_file(parent / "memory.max", std::to_string(free - std::min(free / 4, 32 * kMiB)));
  const auto threads =
      parse_integer<uint64_t>(trim(read_file("/proc/sys/kernel/threads-max"))).value_or(1024);
  write_file(parent / "pids.max", std::to_string(threads * 3 / 4));
}

Fd open_freezer() { return open_file(commands_cgroup() / "cgroup.freeze", O_WRONLY); }

bool commands_are_alive() {
  return std::ranges::any_of(fs::directory_iterator(commands_cgroup()), [](const auto& entry) {
    return entry.is_directory() && !entry.path().filename().native().starts_with(kResidentPrefix) &&
           read_file(entry.path() / "cgroup.events").starts_with("populated 1");
  });
}

CommandCgroup::CommandCgroup(uint64_t number, bool resident)
    : path_(commands_cgroup() / fmt::format("{}{}", resident ? kResidentPrefix : "command-", number)) {
  check(::mkdir(path_.c_str(), 0755), "make a cgroup for the command");
}

Fd CommandCgroup::open() const {
  if (Fd folder(::open(path_.c_str(), O_PATH | O_CLOEXEC)); folder) return folder;
  // Root may have cleared away empty cgroups since this one was made.
  fs::create_directory(path_);
  return open_file(path_, O_PATH);
}

void CommandCgroup::signal_all(int signal) const {
  if (removed_) return;
  // Unlike the loop below, this cannot be outrun by forking.
  if (signal == SIGKILL) return write_file(path_ / "cgroup.kill", "1");
  const std::string members = read_file(path_ / "cgroup.procs");
  for (const auto line : split(members, '\n')) {
    if (const pid_t pid = parse_integer<pid_t>(line).value_or(0); pid > 1) ::kill(pid, signal);
  }
}

bool CommandCgroup::saw_oom_kill() const {
  return counts_oom_kill(read_file_if_present(path_ / "memory.events").value_or(""));
}

bool CommandCgroup::try_remove() noexcept {
  removed_ = removed_ || ::rmdir(path_.c_str()) == 0 || errno == ENOENT;
  return removed_;
}

}  // namespace airlock::guest
