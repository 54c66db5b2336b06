#pragma once

#include <compare>
#include <string_view>

namespace airlock {

struct Version {
  // Reads the numbers at the start of a text such as "1.16.1-dev" or "6.12". A missing number is 0.
  static Version of(std::string_view text);
  auto operator<=>(const Version&) const = default;

  int major = 0;
  int minor = 0;
  int patch = 0;
};

}  // namespace airlock
