#pragma once

#include "base/async.h"
#include "guest/boot.h"
#include "guest/network.h"

namespace airlock::guest {

// Answers the daemon's calls, for ever.
Task<> serve(Layers& layers, Network network);

}  // namespace airlock::guest
