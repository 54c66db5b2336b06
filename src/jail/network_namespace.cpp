#include "jail/network_namespace.h"

#include <csignal>

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"

namespace airlock::jail {
namespace {

std::string run_helper(const std::function<std::string()>& work) {
  const Fd result(check(::memfd_create("result", MFD_CLOEXEC), "make a memory file"));
  // Like fork(), but what the child opens is ours as well.
  const auto pid =
      static_cast<pid_t>(check(::syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0), "start a helper"));
  if (pid == 0) {
    try {
      write_all(result.get(), work());
    } catch (...) {
      exit_with_report(result.get());
    }
    ::_exit(0);
  }
  const ExitStatus status = Process::adopt(pid).wait();
  ::lseek(result.get(), 0, SEEK_SET);
  std::string text = read_all(result.get(), size_t{1} << 20);
  if (status.success()) return text;
  throw_if_spawn_failed(text);
  fail(Code::internal, "a namespace helper {}", status.describe());
}

std::vector<Fd> open_in_helper(const std::function<std::vector<Fd>()>& work) {
  const std::string numbers = run_helper([&] {
    std::string text;
    for (Fd& descriptor : work()) text += fmt::format("{} ", descriptor.release());
    return text;
  });
  std::vector<Fd> descriptors;
  for (const auto number : split(numbers, ' ')) {
    if (const auto fd = parse_integer<int>(number)) descriptors.emplace_back(*fd);
  }
  return descriptors;
}

void unshare_user() {
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  check(::unshare(CLONE_NEWUSER), "make a user namespace");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", fmt::format("{0} {0} 1", uid));
  write_file("/proc/self/gid_map", fmt::format("{0} {0} 1", gid));
}

}  // namespace

NetworkNamespace::NetworkNamespace(bool privileged) {
  auto namespaces = open_in_helper([&] {
    if (!privileged) unshare_user();
    check(::unshare(CLONE_NEWNET), "make a network namespace");
    std::vector<Fd> opened;
    opened.push_back(open_file("/proc/self/ns/net", O_RDONLY));
    if (!privileged) opened.push_back(open_file("/proc/self/ns/user", O_RDONLY));
    return opened;
  });
  network_ = std::move(namespaces.at(0));
  if (!privileged) user_ = std::move(namespaces.at(1));
}

void NetworkNamespace::enter() const {
  if (user_) check(::setns(user_.get(), CLONE_NEWUSER), "enter the sandbox's user namespace");
  check(::setns(network_.get(), CLONE_NEWNET), "enter the sandbox's network namespace");
}

std::string NetworkNamespace::run_inside(const std::function<std::string()>& work) const {
  return run_helper([&] {
    enter();
    return work();
  });
}

std::vector<Fd> NetworkNamespace::open_inside(const std::function<std::vector<Fd>()>& work) const {
  return open_in_helper([&] {
    enter();
    return work();
  });
}

}  // namespace airlock::jail
