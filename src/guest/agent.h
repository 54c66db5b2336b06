#pragma once

#include "base/async/task.h"
#include "guest/system/boot.h"
#include "guest/system/network.h"

namespace airlock::guest {

// Answers the daemon's calls, for ever.
Task<> serve(Layers& layers, Network network);

}  // namespace airlock::guest
