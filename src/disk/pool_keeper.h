// Adjusts a storage pool in the background, so that a program which fills the pool does not run out of room
// while the filesystem beneath still has some.
#pragma once

#include <atomic>
#include <thread>

#include "disk/space.h"

namespace airlock::disk {

class PoolKeeper {
 public:
  // Starts a thread, if the space has a pool.
  explicit PoolKeeper(Space space);

  const Space& space() const { return space_; }

  // The room that work in progress needs, beside the pool's usual room.
  std::atomic<uint64_t> promised_bytes = 0;

 private:
  void run(const std::stop_token& stop) const;

  Space space_;
  std::jthread thread_;
};

}  // namespace airlock::disk
