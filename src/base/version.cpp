#include "base/version.h"

#include "base/text.h"

namespace airlock {

Version Version::of(std::string_view text) {
  auto parts = split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  parts.resize(3);
  const auto number = [&](size_t index) { return parse_integer<int>(parts[index]).value_or(0); };
  return {number(0), number(1), number(2)};
}

}  // namespace airlock
