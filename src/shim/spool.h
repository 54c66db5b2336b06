// The output that a shim keeps for the daemon. The guest decides how much is written, so it has a bound.
#pragma once

#include "base/async/stream.h"

namespace airlock::shim {

// Copies a pipe to a file until the pipe ends. The file keeps the latest output, and a flood is slowed down.
// `observe`, if there is one, sees each piece.
Task<> spool_output(Fd pipe, Path file, std::function<void(std::string_view)> observe = {});

}  // namespace airlock::shim
