#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace airlock {

using namespace std::chrono_literals;
using Duration = std::chrono::milliseconds;
using SteadyClock = std::chrono::steady_clock;

// Wall-clock time, which is stored and sent as milliseconds since 1970.
int64_t now_ms();
int64_t now_ns();

// RFC 3339, in UTC, to the millisecond.
std::string format_time(int64_t ms);
// From RFC 3339. A time with no zone is in UTC. Throws invalid_request.
int64_t parse_time(std::string_view text);

Duration elapsed_since(SteadyClock::time_point start);

}  // namespace airlock
