#include "jail/start_watchdog.h"

#include <csignal>

#include <unistd.h>

namespace airlock::jail {
namespace {

[[noreturn]] void kill_group_when_closed(int lifeline) {
  // The owner's sockets must close when the owner ends.
  ::dup2(lifeline, STDIN_FILENO);
  ::close_range(STDIN_FILENO + 1, ~0U, 0);
  for (char byte = 0; ::read(STDIN_FILENO, &byte, 1) < 0 && errno == EINTR;) {
  }
  ::kill(-::getpid(), SIGKILL);
  ::_exit(0);
}

}  // namespace

StartWatchdog::StartWatchdog() {
  Pipe lifeline = make_pipe();
  group_ = check(::fork(), "start a jail's watchdog");
  if (group_ == 0) kill_group_when_closed(lifeline.read.get());
  lifeline_ = std::move(lifeline.write);
  process_.emplace(Process::adopt(group_));
  check(::setpgid(group_, group_), "make a jail's process group");
}

// The watchdog has not been reaped yet, so no other group can have its id.
StartWatchdog::~StartWatchdog() {
  if (process_) ::kill(-group_, SIGKILL);
}

void StartWatchdog::join_group() const { check(::setpgid(0, group_), "join the jail's process group"); }

}  // namespace airlock::jail
