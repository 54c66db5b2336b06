// airlock-shim owns one sandbox: its namespaces, its VMM and its gateway. It outlives the daemon, and has one
// thread so that it can fork and enter namespaces freely.
#pragma once

#include "base/async/stream.h"
#include "wire/shim.h"

namespace airlock::shim {

// Ends, with nothing left running, on SIGINT or SIGTERM, when the VMM ends, or if nobody starts a VMM.
Task<> run(Path folder, Fd listener);

}  // namespace airlock::shim
