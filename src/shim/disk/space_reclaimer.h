// Gives the host back the disk space that a guest has freed.
//
// Firecracker has no discard. So on every engine the agent lists its filesystem's free extents, and the shim
// punches them out of the disk's file. The guest runs on meanwhile, and may use any of them again. But it
// then writes to them, and all writes pass the shim's gate: what was written since the question is spared.
// A write to a volume spares the same offsets of the disk, which does no harm.
#pragma once

#include "jail/write_gate.h"
#include "shim/guest_agent.h"

namespace airlock::shim {

class SpaceReclaimer {
 public:
  // `disk` must outlive this. Without a gate nothing can be punched safely, and the guest is asked to trim.
  SpaceReclaimer(int disk, const GuestAgent& agent, bool has_gate)
      : disk_(disk), agent_(agent), has_gate_(has_gate) {}

  // Reclaims a few seconds after each burst of writes, since a deletion is a write to the guest's journal. It
  // never returns.
  Task<> run();
  // Does nothing unless the guest has written since the last time.
  Task<> reclaim();

  bool is_idle() const { return !reclaiming_.is_locked(); }
  // Unless it is idle, the gate calls this before it lets a write through. It waits while holes are being
  // punched.
  Task<> before_write(const jail::WriteGate::Write& write);
  // Where the disk is filling up, the space is wanted at once.
  void note_write(bool is_urgent);

 private:
  Task<> punch_free_space();

  int disk_;
  const GuestAgent& agent_;
  bool has_gate_;
  bool has_written_ = false;
  bool is_urgent_ = false;
  Condition written_;
  std::optional<Extents> written_since_question_;
  AsyncMutex reclaiming_;
  AsyncMutex punching_;
};

}  // namespace airlock::shim
