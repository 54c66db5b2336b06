// Starting and owning processes. No shell is ever involved.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/async/task.h"
#include "base/os/fd.h"

namespace airlock {

struct ExitStatus {
  int code = 0;    // As a shell reports it: 128 + the signal, if there was one.
  int signal = 0;  // 0 if the process exited by itself.

  static ExitStatus from_wait_status(int status);
  bool success() const { return code == 0; }
  std::string describe() const;
};

struct SpawnOptions {
  std::vector<std::string> argv;
  std::optional<std::vector<std::string>> env;  // NAME=value; ours if absent.
  std::vector<int> fds{-1, -1, -1};             // What becomes descriptor 0, 1, 2...; -1 is /dev/null.
  bool new_session = false;
  // SIGTERM and SIGHUP stay blocked in the program. A host that shuts down sends them to all processes at
  // once.
  bool blocks_shutdown_signals = false;
  int cgroup = -1;  // A cgroup v2 folder to be born in. Only for a caller that has one thread.
  // Runs in the child, before its descriptors are rearranged. What it throws is reported to the parent.
  std::function<void()> prepare;
};

// A forked child, which searches the PATH of its own environment. It may not have reached its program yet.
// Read `report` to its end, and pass that to throw_if_spawn_failed(). The caller must reap the child either
// way.
struct Spawning {
  pid_t pid;
  Fd report;
};
Spawning begin_spawn(const SpawnOptions& options);
void throw_if_spawn_failed(std::string_view report);
// Throws the error for an exec that has failed with this errno.
[[noreturn]] void fail_to_run(const std::string& program, int error);
// For a forked child: sends the exception in flight as its report, and exits.
[[noreturn]] void exit_with_report(int report) noexcept;

// Owns a process through a pidfd, so a recycled PID is never signalled. Kills it when destroyed.
class Process {
 public:
  // Blocks until the program has started. It forks only for the last three of the options.
  static Process spawn(const SpawnOptions& options);
  static Process adopt(pid_t pid);
  // The process need not be our child, but only a child's status can be known.
  explicit Process(Fd pidfd) : pidfd_(std::move(pidfd)) {}

  Process(Process&&) noexcept = default;
  Process& operator=(Process&&) = delete;
  ~Process();

  int pidfd() const { return pidfd_.get(); }
  void signal(int number) const;
  ExitStatus wait();
  Task<ExitStatus> exited();
  // Lets the process outlive this object.
  void disown() { pidfd_.reset(); }

 private:
  Fd pidfd_;
  std::optional<ExitStatus> status_;
};

// As offload(), for a program that must keep to one thread: runs blocking work in a forked child.
Task<> run_in_child(std::function<void()> work);

// The ids of the processes that are alive now. Blocks.
std::vector<pid_t> all_processes();
// A file of /proc/PID. Empty if the process has ended, or is not ours to examine.
std::string read_process_file(pid_t pid, std::string_view name);

// Runs a host tool and returns its standard output. If it fails, the error quotes its last words.
std::string run_tool(std::vector<std::string> argv);

// Searches PATH, then the sbin folders that an ordinary user's PATH lacks.
std::optional<Path> find_program(std::string_view name);
Path own_executable();
std::optional<std::string> environment_variable(const char* name);

// Raises the soft limit on open descriptors as far as the hard one.
void raise_descriptor_limit();
// Lowers both limits of a resource such as RLIMIT_FSIZE, unless they are lower already.
void lower_resource_limit(int resource, uint64_t most);

// "TERM", "SIGTERM", "term" or "15".
int parse_signal(std::string_view text);
std::string signal_name(int signal);

}  // namespace airlock
