// Notices that a write of the VMM to its disk has failed, as one does on a broken device. The guest may go on
// as if nothing had happened, so the daemon is told, and marks the sandbox and its snapshots as damaged.
#pragma once

#include "base/async/stream.h"
#include "shim/health.h"

namespace airlock::shim {

class DamageWatch {
 public:
  DamageWatch(wire::GuardedDisk disk, Health& health) : disk_(std::move(disk)), health_(health) {}

  // For each piece of what the VMM prints.
  void read_console(std::string_view piece);
  // Until the VMM closes the socket.
  Task<> read_qmp_events(Fd socket);
  // Leaves the damage in the shim's folder too, for a daemon that finds the sandbox dead. `folder` must
  // outlive the call.
  Task<> record_in(const Path& folder);

 private:
  void read_event(std::string_view line);
  void note(std::string_view cause);

  wire::GuardedDisk disk_;
  Health& health_;
  std::string console_tail_;
  Event damaged_;
};

}  // namespace airlock::shim
