#include "disk/pool_keeper.h"

#include <condition_variable>
#include <mutex>

#include "base/clock.h"
#include "base/error.h"

namespace airlock::disk {

PoolKeeper::PoolKeeper(Space space) : space_(std::move(space)) {
  if (space_.has_pool()) thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void PoolKeeper::run(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (!stop.stop_requested()) {
    Duration interval = 200ms;
    try {
      space_.adjust_pool(promised_bytes);
    } catch (const std::exception& error) {
      report(std::string("cannot adjust the storage pool: ") + error.what());
      interval = 10s;
    }
    sleeper.wait_for(lock, stop, interval, [] { return false; });
  }
}

}  // namespace airlock::disk
