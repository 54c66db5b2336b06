#include "base/os/cgroup_files.h"

#include <algorithm>
#include <csignal>

#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/fd.h"
#include "base/text.h"

namespace airlock {

Path own_cgroup(std::string_view controller) {
  const std::string memberships = read_file("/proc/self/cgroup");
  for (const auto line : split(trim(memberships), '\n')) {
    const auto [controllers, path] = cut(cut(line, ':').after.value_or(""), ':');
    if (std::ranges::count(split(controllers, ','), controller) > 0)
      return Path(path.value_or("")).relative_path();
  }
  return {};
}

bool counts_oom_kill(std::string_view events) {
  return std::ranges::any_of(split(events, '\n'),
                             [](auto line) { return line.starts_with("oom_kill ") && line != "oom_kill 0"; });
}

void remove_cgroup(const Path& folder) noexcept {
  for (int tries = 0; tries < 2000 && ::rmdir(folder.c_str()) != 0 && errno == EBUSY; ++tries) {
    try {
      const std::string members = read_file(folder / "cgroup.procs");
      for (const auto pid : split(trim(members), '\n')) {
        const Fd process(
            static_cast<int>(::syscall(SYS_pidfd_open, parse_integer<pid_t>(pid).value_or(0), 0)));
        // Listed again, so the handle is not that of a recycled PID.
        if (process && std::ranges::count(split(read_file(folder / "cgroup.procs"), '\n'), pid) > 0)
          ::syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
      }
    } catch (const Error&) {
      return;  // Someone else has removed it.
    }
    ::usleep(2000);
  }
}

}  // namespace airlock
