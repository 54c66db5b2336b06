// Guests that are restored, warmed and paused before anyone asks for them, and shims that wait for any guest.
//
// It holds nothing until there is demand: each create that finds no guest makes it keep one more of that
// kind, and a kind that is not asked for is let go. All of it is in the scratch folder, and ends with the
// daemon.
#pragma once

#include <deque>

#include "sandbox/instance.h"

namespace airlock::sandbox {

class Pool {
 public:
  Pool(Host& host, size_t size) : host_(host), size_(size) {}

  // `launch_spec` restores a boot snapshot. The guest's hostname is a new sandbox's id. Null if there is
  // none.
  std::unique_ptr<Instance> take(const LaunchSpec& launch_spec);
  // Held while a sandbox is made, which holds refills back.
  InFlightCounter::Entry note_start() { return starts_.enter(); }
  // Refills it for ever.
  Task<> run();
  // Lets go of all, or of the guests that have this image, and forgets the demand for them.
  Task<> drain(std::optional<std::string> image = {});

 private:
  struct Bucket {
    LaunchSpec launch_spec;
    size_t wanted = 0;
    SteadyClock::time_point last_asked;
    std::deque<std::unique_ptr<Instance>> ready;
  };

  void want_one_more(Bucket& bucket);
  Task<> refill();
  Task<> drop_surplus();
  Task<> with_new_folder(std::function<Task<>(const Path&, bool& kept)> fill);
  Task<> add_guest(Path snapshot, const Path& folder, bool& kept);
  Task<> add_shim(const Path& folder, bool& kept);
  Task<> wait_until_idle(Duration longest_for_cpu) const;

  Host& host_;
  size_t size_;
  std::map<Path, Bucket> buckets_;  // By snapshot.
  AsyncMutex tending_;
  Condition drained_;  // Cuts a refill short.
  InFlightCounter starts_;
};

}  // namespace airlock::sandbox
