#include "base/clock.h"

#include <algorithm>
#include <ctime>

#include <fmt/core.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock {
namespace {

TimeSource system_time;
TimeSource* current_time_source = &system_time;

}  // namespace

TimeSource& time_source() { return *current_time_source; }

void set_time_source(TimeSource* source) { current_time_source = source != nullptr ? source : &system_time; }

int64_t now_ns() { return time_source().wall_time().count(); }

int64_t now_ms() { return now_ns() / 1'000'000; }

std::string format_time(int64_t ms) {
  // A guest can report any time at all; keep it within four-digit years.
  ms = std::clamp<int64_t>(ms, 0, 253'402'300'799'999);
  const time_t seconds = ms / 1000;
  tm t{};
  ::gmtime_r(&seconds, &t);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", t.tm_year + 1900, t.tm_mon + 1, t.tm_mday,
                     t.tm_hour, t.tm_min, t.tm_sec, ms % 1000);
}

int64_t parse_time(std::string_view text) {
  const std::string whole(text);
  std::tm parts{};
  const char* rest = ::strptime(whole.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  int64_t fraction = 0;
  if (rest != nullptr && *rest == '.') {
    for (int place = 100; is_digit(*++rest); place /= 10) fraction += (*rest - '0') * place;
  }
  if (rest != nullptr && *rest != '\0') rest = ::strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0')
    fail(Code::invalid_request, "{} is not a time like 2030-01-31T12:00:00Z", quote(text));
  const int64_t offset = parts.tm_gmtoff;
  return ((::timegm(&parts) - offset) * 1000) + fraction;
}

Duration elapsed_since(SteadyClock::time_point start) {
  return std::chrono::duration_cast<Duration>(SteadyClock::now() - start);
}

int64_t boot_clock_ms() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return (time.tv_sec * 1000) + (time.tv_nsec / 1'000'000);
}

}  // namespace airlock
