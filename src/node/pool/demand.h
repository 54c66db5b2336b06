// How many of something the pool should keep: the size of the largest recent burst of requests for it.
#pragma once

#include <deque>

#include "base/clock.h"

namespace airlock::node {

class Demand {
 public:
  // A burst is all the requests in a window of this length.
  static constexpr Duration kBurstLength = 5s;
  static constexpr Duration kMemoryLength = 10min;

  void note_request();
  size_t largest_burst() const;
  SteadyClock::time_point last_request() const { return last_request_; }

 private:
  struct Burst {
    SteadyClock::time_point ended;
    size_t size;
  };

  SteadyClock::time_point last_request_;
  std::deque<SteadyClock::time_point> latest_burst_;
  std::deque<Burst> bursts_;  // Each is later and smaller than the one before it.
};

}  // namespace airlock::node
