#pragma once

#include <string>

namespace airlock::cli {

// The two ids that name a command.
struct CommandRef {
  std::string sandbox;
  std::string id;
};

}  // namespace airlock::cli
