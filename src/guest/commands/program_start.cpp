#include "guest/commands/program_start.h"

#include <algorithm>
#include <csignal>

#include <linux/close_range.h>
#include <linux/sched.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/os/arch.h"
#include "base/os/process.h"

namespace airlock::guest {
namespace {

using arch::system_call;

constexpr const char* kScriptShell = "/bin/sh";

// Where execvp() would look.
std::vector<std::string> paths_of_program(const std::string& name,
                                          const std::vector<std::string>& environment) {
  constexpr std::string_view kVariable = "PATH=";
  const auto path =
      std::ranges::find_if(environment, [&](auto& entry) { return entry.starts_with(kVariable); });
  if (contains(name, "/") || path == environment.end()) return {name};
  std::vector<std::string> paths;
  for (const auto folder : split(std::string_view(*path).substr(kVariable.size()), ':'))
    paths.push_back(std::string(folder.empty() ? "." : folder) + "/" + name);
  return paths;
}

bool is_missing(long error) {
  return error == ENOENT || error == ENOTDIR || error == ESTALE || error == ENODEV || error == ETIMEDOUT;
}

}  // namespace

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the stack needs no content.
ProgramStart::ProgramStart(const wire::StartCommand& request, Account account,
                           std::vector<std::string> environment)
    : arguments_(request.argv),
      environment_(std::move(environment)),
      account_(std::move(account)),
      workdir_(request.workdir),
      has_terminal_(request.tty.has_value()),
      leaves_network_(request.without_network),
      folder_(workdir_.starts_with("~/") ? account_.resolve(workdir_).native() : workdir_),
      program_paths_(paths_of_program(arguments_.at(0), environment_)),
      argv_{kScriptShell} {
  for (const auto& argument : arguments_) argv_.push_back(argument.c_str());
  argv_.push_back(nullptr);
  for (const auto& variable : environment_) envp_.push_back(variable.c_str());
  envp_.push_back(nullptr);
}

pid_t ProgramStart::begin(std::array<int, 3> streams, int cgroup) {
  streams_ = streams;
  Pipe pipe = make_pipe();
  // Moving a process into its cgroup afterwards would wait for an RCU grace period.
  const clone_args arguments{.flags = CLONE_VM | CLONE_INTO_CGROUP | CLONE_CLEAR_SIGHAND,
                             .exit_signal = SIGCHLD,
                             .stack = reinterpret_cast<uint64_t>(stack_.data()),
                             .stack_size = stack_.size(),
                             .cgroup = static_cast<uint64_t>(cgroup)};
  const long pid = arch::clone_and_call(&arguments, sizeof arguments, run_process, this);
  if (pid < 0) fail_system(static_cast<int>(-pid), "start a process");
  exec_pipe_ = std::move(pipe.read);
  return static_cast<pid_t>(pid);
}

Task<> ProgramStart::wait() {
  FdStream pipe(std::move(exec_pipe_));
  std::array<char, 1> nothing{};
  // Root can write to the pipe, so only its end counts.
  while (co_await pipe.read_some(nothing) > 0) {
  }
}

void ProgramStart::throw_if_failed() const {
  const int error = error_;
  switch (failed_step_.load()) {
    case Step::none:
      return;
    case Step::terminal:
      fail_system(error, "take the terminal");
    case Step::network:
      fail_system(error, "leave the network");
    case Step::account:
      fail_system(error, "become " + account_.name);
    case Step::folder:
      fail(error == ENOENT ? Code::file_not_found : Code::file_error, "cannot work in {}: {}",
           quote(workdir_), std::generic_category().message(error));
    case Step::streams:
      fail_system(error, "place a descriptor");
    case Step::program:
      fail_to_run(arguments_.front(), error);
  }
}

void ProgramStart::require(Step step, long result) {
  if (result >= 0) return;
  error_ = static_cast<int>(-result);
  failed_step_ = step;
  system_call(SYS_exit_group, 127);
}

void ProgramStart::run_process(void* start) {
  ProgramStart& self = *static_cast<ProgramStart*>(start);
  system_call(SYS_setsid);
  if (self.has_terminal_)
    self.require(Step::terminal, system_call(SYS_ioctl, self.streams_[0], TIOCSCTTY, 0));
  if (self.leaves_network_) self.leave_network();
  self.assume_account();
  if (!self.folder_.starts_with('/') && system_call(SYS_chdir, self.account_.home.c_str()) < 0)
    system_call(SYS_chdir, "/");
  if (!self.folder_.empty()) self.require(Step::folder, system_call(SYS_chdir, self.folder_.c_str()));
  for (int target = 0; target < 3; ++target)
    self.require(Step::streams, system_call(SYS_dup3, self.streams_[target], target, 0));
  self.require(Step::streams, system_call(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC));
  // The agent ignores SIGPIPE and blocks SIGCHLD, and both would survive the exec. Zeros mean the default to
  // both calls.
  static constexpr std::array<uint64_t, 4> kZeros{};
  system_call(SYS_rt_sigaction, SIGPIPE, kZeros.data(), 0, sizeof(uint64_t));
  system_call(SYS_rt_sigprocmask, SIG_SETMASK, kZeros.data(), 0, sizeof(uint64_t));
  self.run_program();
}

void ProgramStart::leave_network() {
  require(Step::network, system_call(SYS_unshare, CLONE_NEWNET));
  const long socket = system_call(SYS_socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  require(Step::network, socket);
  static constexpr ifreq kLoopbackUp{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  require(Step::network, system_call(SYS_ioctl, socket, SIOCSIFFLAGS, &kLoopbackUp));
}

void ProgramStart::assume_account() {
  const auto& [name, uid, gid, groups, home, shell] = account_;
  // The agent is root, and has no groups.
  if (!groups.empty()) require(Step::account, system_call(SYS_setgroups, groups.size(), groups.data()));
  if (gid != 0) require(Step::account, system_call(SYS_setresgid, gid, gid, gid));
  if (uid != 0) require(Step::account, system_call(SYS_setresuid, uid, uid, uid));
}

void ProgramStart::run_program() {
  long result = -ENOENT;
  bool was_refused = false;
  for (const std::string& path : program_paths_) {
    result = system_call(SYS_execve, path.c_str(), &argv_[1], envp_.data());
    // A script without a #! line.
    if (result == -ENOEXEC) {
      argv_[1] = path.c_str();
      require(Step::program, system_call(SYS_execve, kScriptShell, argv_.data(), envp_.data()));
    }
    was_refused = was_refused || result == -EACCES;
    if (result != -EACCES && !is_missing(-result)) require(Step::program, result);
  }
  require(Step::program, was_refused ? -EACCES : result);
  __builtin_trap();
}

}  // namespace airlock::guest
