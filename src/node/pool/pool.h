// Guests that are restored and warmed before anyone asks for them, and shims that wait for any guest.
//
// It holds nothing until there is demand. Then it keeps enough for the largest recent burst, as far as the
// host's memory allows. All of it is in the scratch folder, and ends with the daemon.
#pragma once

#include <deque>

#include "node/node.h"

namespace airlock::node {

class Pool {
 public:
  Pool(Node& node, size_t size) : node_(node), size_(size) {}

  // `launch_spec` restores a boot snapshot. Null if the pool has no such guest.
  std::unique_ptr<Guest> take(const LaunchSpec& launch_spec);
  // Held while a sandbox is made, which holds refills back.
  InFlightCounter::Entry note_start() { return starts_.enter(); }
  // Refills it for ever.
  Task<> run();
  // Lets go of all, or of the guests that have this image, and forgets the demand for them.
  Task<> drain(std::optional<LayerDigests> image = {});

 private:
  struct Bucket {
    LaunchSpec launch_spec;
    Demand demand;
    size_t wanted = 0;
    std::deque<std::unique_ptr<Guest>> ready;
  };

  size_t ready_count() const;
  size_t affordable_count(size_t present) const;
  void share_out(size_t count);
  bool has_memory_for(const Bucket& bucket) const;
  size_t wanted_spare_shims() const;
  Task<> refill();
  Task<> drop_surplus();
  Task<> pause_settled_guests();
  Task<> with_new_folder(std::function<Task<>(const Path&, bool& kept)> fill);
  Task<> add_guest(Path snapshot, const Path& folder, bool& kept);
  Task<> add_shim(const Path& folder, bool& kept);
  Task<bool> wait_until_idle(SteadyClock::time_point needs_idle_cpu_until) const;

  Node& node_;
  size_t size_;
  std::map<Path, Bucket> buckets_;  // By snapshot.
  AsyncMutex refill_mutex_;
  Condition drained_;  // Cuts a refill short.
  InFlightCounter starts_;
};

}  // namespace airlock::node
