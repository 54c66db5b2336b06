// Runs mmdebstrap, and turns its log into a few lines of progress. It blocks, for minutes.
#pragma once

#include <functional>

#include "admin/setup/debian_source.h"

namespace airlock::admin {

struct Bootstrap {
  DebianSource source;
  Path log;  // It is kept only after a failure.
  std::function<void(std::string_view)> progress;

  void run(std::vector<std::string> options, const Path& tar) const;
};

}  // namespace airlock::admin
