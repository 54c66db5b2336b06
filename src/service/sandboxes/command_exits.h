// Writes the exit of each command to the audit log, once. Usually a client that waits for the command sees
// the exit first. For the others, the guest is asked now and then.
#pragma once

#include "service/sandboxes/lifecycle.h"

namespace airlock::service {

class CommandExits {
 public:
  CommandExits(AuditLogs& logs, Lifecycle& life) : logs_(logs), life_(life) {}

  void expect(const std::string& command);
  // Does nothing for a command that is not expected, or whose exit has been recorded.
  Task<> record(std::string command, wire::CommandExit exit);
  // Has it look in the log for the commands that an earlier daemon left without an exit.
  void note_restart() { must_read_log_ = true; }

  // It wakes no guest, and never returns.
  Task<> record_the_unwatched();
  // The same once, and briefly, for a guest that is about to be removed.
  Task<> record_last();

 private:
  bool can_ask() const { return life_.guest() && life_.visible_state() == SandboxState::running; }
  Task<> read_log();
  Task<> ask_guest();

  AuditLogs& logs_;
  Lifecycle& life_;
  std::set<std::string> expected_;
  SteadyClock::time_point last_expected_;
  Condition added_;
  bool must_read_log_ = false;
};

}  // namespace airlock::service
