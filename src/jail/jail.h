// Runs a program under bubblewrap: with its own user, mount, PID, IPC, UTS and cgroup namespaces, no
// capabilities, a seccomp filter, a cgroup, and a read-only root that holds the host's libraries and what it
// is given.
#pragma once

#include <optional>

#include "base/os/process.h"
#include "jail/cgroup.h"
#include "jail/network_namespace.h"
#include "jail/seccomp.h"
#include "jail/start_watchdog.h"

namespace airlock::jail {

// Host uids that no account has, two for each living process.
struct SpareUids {
  uid_t first;
  uid_t second;
};
// Empty if we are not allowed to use them, as an ordinary user is not.
std::optional<SpareUids> spare_uids();

struct Mount {
  Path source;
  Path target;
  bool writable = false;
};

struct Spec {
  std::string name;  // Unique on this host. It names the cgroup.
  Limits limits;
  Path cgroup_ledger;
  Path program;
  std::vector<std::string> arguments;
  std::vector<Mount> mounts;
  // With these, the program waits in its finished jail until release() has mounted a file on each.
  std::vector<Path> late_targets;
  std::vector<Path> devices;  // Beside null, zero and urandom.
  std::vector<int> fds;       // What becomes its descriptor 0, 1, 2...
  std::optional<uid_t> uid;   // The host uid to run as, which is also given the writable mounts.
  std::vector<std::string> env;
  SeccompOptions seccomp_options;
  bool gates_writes = false;
  bool gates_remaps = false;  // Through the same gate.
};

// The program dies with this object, and with the process that made it.
class Jail {
 public:
  Jail(const Spec& spec, const NetworkNamespace& network);

  // The program's own PID, as the host sees it.
  pid_t pid() const { return pid_; }
  // These two are for a spec with late targets, and go in this order.
  Task<> wait_until_built();
  void release(const std::vector<Mount>& late_mounts, const NetworkNamespace& network);
  // Until this has returned, the jail has one more process, its watchdog.
  Task<> wait_until_started();
  // For a WriteGate. It is empty if the spec did not ask for one, or if this host cannot give one.
  Fd take_write_listener() { return std::move(write_listener_); }
  void signal(int number) const { program_->signal(number); }
  Task<ExitStatus> exited() { return bubblewrap_->exited(); }
  bool ran_out_of_memory() const { return cgroup_.ran_out_of_memory(); }

 private:
  Cgroup cgroup_;
  StartWatchdog watchdog_;
  std::string program_name_;
  Fd write_listener_;
  std::optional<uid_t> uid_;
  Path last_late_target_;
  Fd hold_;  // The program starts when this pipe is closed.
  std::optional<Process> bubblewrap_;
  std::optional<Process> program_;
  pid_t pid_ = 0;
};

}  // namespace airlock::jail
