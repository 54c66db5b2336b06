#include "base/units.h"

#include <cmath>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace airlock {
namespace {

// A positive number times its unit's factor, rounded up.
std::optional<uint64_t> parse_quantity(std::string_view text, const std::map<std::string, double>& units) {
  text = trim(text);
  const std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const auto unit = units.find(to_lower(trim(text.substr(digits.size()))));
  if (error != std::errc() || end != digits.data() + digits.size() || unit == units.end())
    return std::nullopt;
  const double value = std::ceil(number * unit->second);
  if (value < 1 || value > 1e15) return std::nullopt;
  return static_cast<uint64_t>(value);
}

}  // namespace

uint64_t parse_size_mib(std::string_view text) {
  std::map<std::string, double> units;
  for (const std::string suffix : {"", "b", "i", "ib"}) {
    units.insert({{"m" + suffix, 1}, {"g" + suffix, 1024}, {"t" + suffix, 1024 * 1024}});
  }
  const auto mib = parse_quantity(text, units);
  if (!mib)
    fail(Code::invalid_request, "{} is not a size: write it with a unit, like 512M or 2G", quote(text));
  return *mib;
}

std::string format_mib(uint64_t mib) {
  if (mib < 1024) return fmt::format("{}M", mib);
  if (mib % 1024 == 0) return fmt::format("{}G", mib / 1024);
  return fmt::format("{:.1f}G", static_cast<double>(mib) / 1024);
}

std::string format_bytes(uint64_t bytes) {
  return bytes < kMiB ? fmt::format("{}K", (bytes + kKiB - 1) / kKiB) : format_mib(bytes / kMiB);
}

uint64_t parse_count(std::string_view text) {
  const auto count = text == "0" ? 0 : parse_quantity(text, {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"b", 1e9}});
  if (!count) fail(Code::invalid_request, "{} is not a count: write it like 50000, 500k or 2M", quote(text));
  return *count;
}

Duration parse_duration(std::string_view text) {
  const auto ms =
      parse_quantity(text, {{"ms", 1}, {"", 1e3}, {"s", 1e3}, {"m", 6e4}, {"h", 3.6e6}, {"d", 8.64e7}});
  if (!ms) fail(Code::invalid_request, "{} is not a duration: write it like 30s, 5m or 500ms", quote(text));
  return Duration(*ms);
}

}  // namespace airlock
