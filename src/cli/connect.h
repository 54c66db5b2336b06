#pragma once

#include "client/client.h"

namespace airlock::cli {

// The daemon that AIRLOCK_URL names, or else the local one.
client::Client connect();
// The daemon of this state folder, which is started if none is running.
client::Client connect_locally(const Path& home);
bool is_daemon_running(const Path& home);

}  // namespace airlock::cli
