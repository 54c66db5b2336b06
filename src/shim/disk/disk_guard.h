// Keeps a guest's writes from failing because the host has no room for them.
//
// Each write of the VMM to a disk waits at a gate until the guard has seen that there is room. If there is
// not, the guard stops the VMM with SIGSTOP, and continues it when there is. So it works on any VMM, and
// needs no daemon. disk/write_budget.h decides how much room is enough.
#pragma once

#include "disk/space.h"
#include "disk/write_budget.h"
#include "jail/jail.h"
#include "shim/disk/space_reclaimer.h"
#include "shim/health.h"
#include "shim/vmm_stopper.h"

namespace airlock::shim {

class DiskGuard {
 public:
  // The first of `disks` is the guest's own, and the others are its volumes.
  DiskGuard(std::vector<Fd> disks, disk::Space space, jail::Jail& vmm, VmmStopper& stopper,
            const GuestAgent& agent, Health& health, std::optional<std::string> never_remap);

  // It never returns.
  Task<> run();
  Task<> reclaim_space() { return reclaimer_.reclaim(); }

  // Lets a guest that is paused write half of the space that other guests may still use, spread over half a
  // minute. Throws disk_full if there is none.
  Task<> allow_more_writes();
  // For a guest that is about to end: what it has not written by then is lost.
  void allow_last_writes() { is_ending_ = true; }

 private:
  Task<> guard_each_write();
  Task<> guard_by_polling();
  bool try_admit(uint64_t bytes);
  Task<> admit(uint64_t bytes);
  void note_admitted(uint64_t bytes, uint64_t room);
  Task<> pause_until(uint64_t free_bytes, uint64_t bytes);
  Task<uint64_t> measure_room();
  bool is_excused(uint64_t bytes, uint64_t room) const;

  std::vector<Fd> disks_;
  disk::Space space_;
  VmmStopper& stopper_;
  Health& health_;
  std::optional<jail::WriteGate> gate_;
  SpaceReclaimer reclaimer_;
  disk::WriteBudget budget_;
  SteadyClock::time_point next_pool_adjustment_;
  SteadyClock::time_point pool_trusted_until_;  // To have an allocated block for each free one.
  uint64_t allowance_ = 0;
  uint64_t allowance_per_second_ = 1;
  bool is_ending_ = false;
};

}  // namespace airlock::shim
