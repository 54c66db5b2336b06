#include "node/pool/demand.h"

#include <algorithm>

namespace airlock::node {

void Demand::note_request() {
  last_request_ = SteadyClock::now();
  latest_burst_.push_back(last_request_);
  while (last_request_ - latest_burst_.front() > kBurstLength) latest_burst_.pop_front();
  std::erase_if(bursts_, [&](const Burst& burst) {
    return burst.size <= latest_burst_.size() || last_request_ - burst.ended > kMemoryLength;
  });
  bursts_.push_back({last_request_, latest_burst_.size()});
}

size_t Demand::largest_burst() const {
  const auto recent = std::ranges::find_if(
      bursts_, [](const Burst& burst) { return elapsed_since(burst.ended) <= kMemoryLength; });
  return recent != bursts_.end() ? recent->size : 0;
}

}  // namespace airlock::node
