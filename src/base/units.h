// Sizes and durations as people type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/clock.h"

namespace airlock {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

// "512M", "1.5g", "8GiB": always powers of 1024, and the unit is required.
uint64_t parse_size_mib(std::string_view text);
std::string format_mib(uint64_t mib);
std::string format_bytes(uint64_t bytes);

// "5000", "500k", "1.5M", "1B": powers of 1000.
uint64_t parse_count(std::string_view text);

// "30" (seconds), "500ms", "1.5m", "2h", "1d".
Duration parse_duration(std::string_view text);

}  // namespace airlock
