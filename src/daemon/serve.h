// `airlock serve`.
#pragma once

#include "daemon/settings.h"

namespace airlock::daemon {

// Runs until it is told to stop. Sandboxes go on after that.
void serve(Settings settings);

}  // namespace airlock::daemon
