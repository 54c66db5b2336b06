// When an upload for a build may be freed. There is no I/O here.
#pragma once

#include <algorithm>
#include <vector>

#include "base/clock.h"

namespace airlock::server::e2b {

// Builds and uploads are remembered for this long after their last use.
inline constexpr Duration kRemembered = 1h;

// A build looks its uploads up when it starts, and reads them later. So an upload is also kept for each
// running build of its own project that started while it was in use.
inline bool is_upload_expired(SteadyClock::time_point last_used,
                              const std::vector<SteadyClock::time_point>& builds_started,
                              SteadyClock::time_point now) {
  return now - last_used > kRemembered && std::ranges::none_of(builds_started, [&](auto started) {
           return started - last_used <= kRemembered;
         });
}

}  // namespace airlock::server::e2b
