#include "disk/write_budget.h"

#include <algorithm>
#include <cmath>

namespace airlock::disk {
namespace {

// A write counts half as much after this long.
constexpr std::chrono::duration<double> kHalfLife = 1min;

}  // namespace

double WriteBudget::recent_bytes(SteadyClock::time_point now) const {
  return recent_bytes_ * std::exp2(-std::max((now - updated_) / kHalfLife, 0.0));
}

uint64_t WriteBudget::free_bytes_needed(uint64_t bytes, SteadyClock::time_point now) const {
  // Twice as much, so a guest that starts to write on a short disk gets a third of what is left.
  const auto share = static_cast<uint64_t>(2 * recent_bytes(now));
  return std::min(kLeastFreeBytes + share, kAmpleFreeBytes) + bytes;
}

void WriteBudget::record(uint64_t bytes, SteadyClock::time_point now) {
  recent_bytes_ = recent_bytes(now) + static_cast<double>(bytes);
  updated_ = now;
}

}  // namespace airlock::disk
