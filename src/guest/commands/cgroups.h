// Each command has a cgroup, which is how all its descendants are found, whatever they do to escape.
#pragma once

#include <string>

#include "base/os/fd.h"

namespace airlock::guest {

// Makes the parent of all commands' cgroups, with limits that leave the agent room to work.
void prepare_cgroups();
// Writing "1" to it stops all commands, and "0" lets them run.
Fd open_freezer();
// Whether any command but a resident one, or anything that one left behind, is alive.
bool commands_are_alive();

class CommandCgroup {
 public:
  CommandCgroup(uint64_t number, bool resident);
  CommandCgroup(const CommandCgroup&) = delete;
  CommandCgroup& operator=(const CommandCgroup&) = delete;
  ~CommandCgroup() { try_remove(); }

  Fd open() const;
  void signal_all(int signal) const;
  bool saw_oom_kill() const;
  // Returns whether it is gone, which it can only be once it has no process.
  bool try_remove() noexcept;

 private:
  Path path_;
  bool removed_ = false;
};

}  // namespace airlock::guest
