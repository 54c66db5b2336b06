#pragma once

#include "base/async.h"
#include "base/fd.h"

namespace airlock::guest {

// Answers the daemon's calls, for as long as the guest runs.
Task<> serve(Fd listener);

}  // namespace airlock::guest
