// Where Debian's packages come from. All of this blocks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/fd.h"

namespace airlock::admin {

// Debian 13, whatever the host runs.
inline constexpr const char* kSuite = "trixie";

struct Mirrors {
  std::optional<std::string> main;
  std::optional<std::string> security;
};

struct DebianSource {
  // Where no mirror is given it uses the host's own apt sources and settings if the host is Debian, so that a
  // company mirror works. `scratch` is a folder.
  static DebianSource choose(const Mirrors& given, const Path& scratch);

  std::vector<std::string> lines;  // Of sources.list. Empty for mmdebstrap's own.
  std::vector<std::string> apt_options;
};

}  // namespace airlock::admin
