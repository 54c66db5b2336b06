// `airlock serve`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace airlock::daemon {

// As typed on the command line.
struct ServeOptions {
  std::optional<std::string> listen;
  std::vector<std::string> dns;
  std::vector<std::string> upstream_ca;
  std::vector<std::string> allow_private;
};

// Runs until it is told to stop. Sandboxes go on after that.
void serve(const Path& home, const ServeOptions& options);

}  // namespace airlock::daemon
