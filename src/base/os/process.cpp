#include "base/os/process.h"

#include <algorithm>
#include <csignal>
#include <cstring>

#include <linux/sched.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/async/stream.h"
#include "base/os/files.h"
#include "base/text.h"

namespace airlock {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

pid_t fork_into(int cgroup) {
  if (cgroup < 0) return ::fork();
  // Moving a process afterwards would wait for an RCU grace period.
  clone_args arguments{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(cgroup)};
  return static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
}

void arrange_descriptors(std::vector<int> fds, int& report) {
  // First move everything out of the range that is about to be overwritten.
  const int count = static_cast<int>(fds.size());
  report = check(::fcntl(report, F_DUPFD_CLOEXEC, count), "move a descriptor");
  for (int& fd : fds) {
    const Fd null = fd < 0 ? open_file("/dev/null", O_RDWR) : Fd();
    fd = check(::fcntl(null ? null.get() : fd, F_DUPFD_CLOEXEC, count), "move a descriptor");
  }
  for (int target = 0; target < count; ++target) check(::dup2(fds[target], target), "place a descriptor");
  check(::close_range(count, ~0U, CLOSE_RANGE_CLOEXEC), "close inherited descriptors");
}

// Blocked and ignored signals would otherwise survive the exec.
void reset_signals(bool blocks_shutdown_signals) {
  for (int signal = 1; signal < SIGRTMIN - 2; ++signal) std::signal(signal, SIG_DFL);
  sigset_t blocked;
  sigemptyset(&blocked);
  if (blocks_shutdown_signals) {
    sigaddset(&blocked, SIGTERM);
    sigaddset(&blocked, SIGHUP);
  }
  ::sigprocmask(SIG_SETMASK, &blocked, nullptr);
}

// Unlike a fork, this is safe in a program that has threads, and does not copy its page tables.
pid_t spawn_without_fork(const SpawnOptions& options) {
  const auto require = [](int error) {
    if (error != 0) fail_system(error, "prepare to start a process");
  };
  posix_spawn_file_actions_t actions;
  require(::posix_spawn_file_actions_init(&actions));
  const ScopeExit free_actions([&] { ::posix_spawn_file_actions_destroy(&actions); });
  const int count = static_cast<int>(options.fds.size());
  const Fd null = open_file("/dev/null", O_RDWR);
  // Each descriptor is first copied out of the range that is about to be overwritten.
  std::vector<Fd> copies;
  for (const int fd : options.fds) {
    copies.emplace_back(
        check(::fcntl(fd < 0 ? null.get() : fd, F_DUPFD_CLOEXEC, count), "move a descriptor"));
    require(::posix_spawn_file_actions_adddup2(&actions, copies.back().get(),
                                               static_cast<int>(copies.size()) - 1));
  }
  require(::posix_spawn_file_actions_addclosefrom_np(&actions, count));

  posix_spawnattr_t attributes;
  require(::posix_spawnattr_init(&attributes));
  const ScopeExit free_attributes([&] { ::posix_spawnattr_destroy(&attributes); });
  sigset_t signals;
  sigemptyset(&signals);
  require(::posix_spawnattr_setsigmask(&attributes, &signals));
  sigfillset(&signals);
  require(::posix_spawnattr_setsigdefault(&attributes, &signals));
  require(::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                      (options.new_session ? POSIX_SPAWN_SETSID : 0)));

  const auto argv = c_strings(options.argv);
  const auto env = options.env ? c_strings(*options.env) : std::vector<char*>();
  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), options.env ? env.data() : environ);
  if (error == EAGAIN || error == ENOMEM) fail_system(error, "start a process");
  if (error != 0) fail_to_run(options.argv[0], error);
  return pid;
}

[[noreturn]] void become(const SpawnOptions& options, int report) {
  try {
    if (options.new_session) check(::setsid(), "start a session");
    if (options.prepare) options.prepare();
    arrange_descriptors(options.fds, report);
    reset_signals(options.blocks_shutdown_signals);
    auto env = options.env ? c_strings(*options.env) : std::vector<char*>();
    if (options.env) environ = env.data();
    const auto argv = c_strings(options.argv);
    ::execvp(argv[0], argv.data());
    fail_to_run(options.argv[0], errno);
  } catch (...) {
    exit_with_report(report);
  }
}

}  // namespace

ExitStatus ExitStatus::from_wait_status(int status) {
  if (WIFSIGNALED(status)) return {.code = 128 + WTERMSIG(status), .signal = WTERMSIG(status)};
  return {.code = WEXITSTATUS(status)};
}

std::string ExitStatus::describe() const {
  return signal != 0 ? "was killed by " + signal_name(signal) : fmt::format("exited with status {}", code);
}

Spawning begin_spawn(const SpawnOptions& options) {
  Pipe report = make_pipe();
  const pid_t pid = check(fork_into(options.cgroup), "start a process");
  if (pid == 0) become(options, report.write.get());
  return {pid, std::move(report.read)};
}

void fail_to_run(const std::string& program, int error) {
  if (error == ENOENT || error == ENOTDIR)
    fail(Code::program_not_found, "program {} was not found", quote(program));
  fail(Code::program_not_executable, "cannot run {}: {}", quote(program),
       std::generic_category().message(error));
}

void exit_with_report(int report) noexcept {
  const Error error = as_error(std::current_exception());
  const std::string message = static_cast<char>(error.code()) + std::string(error.what());
  [[maybe_unused]] const auto written = ::write(report, message.data(), message.size());
  ::_exit(127);
}

void throw_if_spawn_failed(std::string_view report) {
  if (!report.empty()) throw Error(static_cast<Code>(report[0]), std::string(report.substr(1)));
}

Process Process::spawn(const SpawnOptions& options) {
  if (!options.prepare && options.cgroup < 0 && !options.blocks_shutdown_signals)
    return adopt(spawn_without_fork(options));
  const Spawning child = begin_spawn(options);
  Process process = adopt(child.pid);
  throw_if_spawn_failed(read_all(child.report.get(), 65536));
  return process;
}

Process Process::adopt(pid_t pid) {
  return Process(Fd(check(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)), "open process {}", pid)));
}

Process::~Process() {
  if (!pidfd_ || status_) return;
  signal(SIGKILL);
  wait();
}

void Process::signal(int number) const { ::syscall(SYS_pidfd_send_signal, pidfd(), number, nullptr, 0); }

ExitStatus Process::wait() {
  if (status_) return *status_;
  pollfd ended{.fd = pidfd(), .events = POLLIN};
  while (::poll(&ended, 1, -1) < 0 && errno == EINTR) {
  }
  siginfo_t info{};
  ::waitid(P_PIDFD, pidfd(), &info, WEXITED | WNOHANG);
  const bool killed = info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
  status_ = killed ? ExitStatus{128 + info.si_status, info.si_status} : ExitStatus{info.si_status, 0};
  return *status_;
}

Task<ExitStatus> Process::exited() {
  if (!status_) {
    Pollable watch(duplicate(pidfd()));
    co_await watch.readable();
  }
  co_return wait();
}

Task<> run_in_child(std::function<void()> work) {
  Pipe failure = make_pipe();
  const pid_t pid = check(::fork(), "start a helper");
  if (pid == 0) {
    try {
      work();
    } catch (...) {
      exit_with_report(failure.write.get());
    }
    ::_exit(0);
  }
  failure.write.reset();
  Process child = Process::adopt(pid);
  const ExitStatus status = co_await child.exited();
  if (status.success()) co_return;
  throw_if_spawn_failed(read_all(failure.read.get(), 65536));
  fail(Code::internal, "a helper {}", status.describe());
}

std::vector<pid_t> all_processes() {
  std::vector<pid_t> pids;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    if (const auto pid = parse_integer<pid_t>(entry.path().filename().native())) pids.push_back(*pid);
  }
  return pids;
}

std::string read_process_file(pid_t pid, std::string_view name) {
  try {
    return read_file(fmt::format("/proc/{}/{}", pid, name));
  } catch (const Error& error) {
    const int cause = error.system_error();
    if (cause != ENOENT && cause != ESRCH && cause != EACCES && cause != EPERM) throw;
    return {};
  }
}

std::string run_tool(std::vector<std::string> argv) {
  const std::string name = argv.at(0);
  const auto program = find_program(name);
  if (!program) fail(Code::internal, "{} is not installed; `airlock doctor` lists what is missing", name);
  argv[0] = *program;

  Pipe output = make_pipe();
  const Fd complaints(check(::memfd_create("stderr", MFD_CLOEXEC), "make a memory file"));
  Process process =
      Process::spawn({.argv = std::move(argv), .fds = {-1, output.write.get(), complaints.get()}});
  output.write.reset();
  std::string text = read_all(output.read.get(), size_t{64} << 20);
  const ExitStatus status = process.wait();
  if (status.success()) return text;
  ::lseek(complaints.get(), std::max<off_t>(0, ::lseek(complaints.get(), 0, SEEK_END) - 1000), SEEK_SET);
  fail(Code::internal, "{} {}: {}", name, status.describe(),
       printable(trim(read_all(complaints.get(), 65536))));
}

std::optional<Path> find_program(std::string_view name) {
  const std::string search = environment_variable("PATH").value_or("") + ":/usr/bin:/usr/sbin:/sbin";
  for (const auto folder : split(search, ':')) {
    Path candidate = Path(folder) / name;
    if (candidate.is_absolute() && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return std::nullopt;
}

Path own_executable() {
  // Linux adds this once an upgrade has replaced the file.
  constexpr std::string_view kReplaced = " (deleted)";
  std::string path = fs::read_symlink("/proc/self/exe");
  if (path.ends_with(kReplaced)) path.resize(path.size() - kReplaced.size());
  return path;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

void raise_descriptor_limit() {
  rlimit limit{};
  check(::getrlimit(RLIMIT_NOFILE, &limit), "read the descriptor limit");
  limit.rlim_cur = limit.rlim_max;
  check(::setrlimit(RLIMIT_NOFILE, &limit), "raise the descriptor limit");
}

void lower_resource_limit(int resource, uint64_t most) {
  rlimit limit{};
  check(::getrlimit(resource, &limit), "read a resource limit");
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_max, most);
  check(::setrlimit(resource, &limit), "set a resource limit");
}

int parse_signal(std::string_view text) {
  const std::string name = to_upper(text);
  for (int signal = 1; signal < NSIG; ++signal) {
    const std::string known = signal_name(signal);
    if (name == known || "SIG" + name == known || name == std::to_string(signal)) return signal;
  }
  fail(Code::invalid_request, "{} is not a signal: use a name like TERM, or its number", quote(text));
}

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("SIG{}", signal);
}

}  // namespace airlock
