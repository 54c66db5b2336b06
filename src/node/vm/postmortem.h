#pragma once

#include <string>
#include <vector>

#include "base/os/fd.h"

namespace airlock::vm {

// What a shim has left in its folder about how its VMM ended. It is printable.
struct Postmortem {
  std::string cause;
  std::vector<std::string> console;   // The last lines.
  std::optional<std::string> damage;  // Why a write to its disk failed, if one did.
};
// Blocks.
Postmortem read_postmortem(const Path& folder);

}  // namespace airlock::vm
