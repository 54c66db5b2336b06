#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace airlock {

using namespace std::chrono_literals;
using Duration = std::chrono::milliseconds;

// Where the time comes from. Tests replace it, so that an hour's timeout takes no time.
class TimeSource {
 public:
  virtual ~TimeSource() = default;
  virtual std::chrono::nanoseconds steady_time() const {
    return std::chrono::steady_clock::now().time_since_epoch();
  }
  virtual std::chrono::nanoseconds wall_time() const {
    return std::chrono::system_clock::now().time_since_epoch();
  }
  // How long the event loop really sleeps when its next timer is due in `delay`.
  virtual std::chrono::nanoseconds real_wait_for(std::chrono::nanoseconds delay) { return delay; }
};
TimeSource& time_source();
// Call it while there is one thread. Null brings back the system's clocks.
void set_time_source(TimeSource* source);

// Like std::chrono::steady_clock, but it reads time_source().
struct SteadyClock {
  using duration = std::chrono::nanoseconds;
  using rep = duration::rep;
  using period = duration::period;
  using time_point = std::chrono::time_point<SteadyClock>;
  static constexpr bool is_steady = true;
  static time_point now() { return time_point(time_source().steady_time()); }
};

// Wall-clock time, which is stored and sent as milliseconds since 1970.
int64_t now_ms();
int64_t now_ns();
// Milliseconds since this machine started, which all its processes share. Unlike the steady clock, it goes on
// while the machine sleeps.
int64_t boot_clock_ms();

// RFC 3339, in UTC, to the millisecond.
std::string format_time(int64_t ms);
// From RFC 3339. A time with no zone is in UTC. Throws invalid_request.
int64_t parse_time(std::string_view text);

Duration elapsed_since(SteadyClock::time_point start);

}  // namespace airlock
