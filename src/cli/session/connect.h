#pragma once

#include "client/client.h"

namespace airlock::cli {

// The daemon that AIRLOCK_URL names, or else the local one, for the project that AIRLOCK_PROJECT names.
client::Client connect();
// The daemon of this state folder, which is started if none is running.
client::Client connect_locally(const Path& home);
bool is_daemon_running(const Path& home);
// Whether the last daemon of this state folder was started by a command that needed one.
bool was_started_on_demand(const Path& home);
// Whether the local daemon is systemd's to run.
bool is_system_service();

// Removes each of a collection such as "/v1/secrets", and goes on past failures. Returns the exit status.
int remove_each(std::string_view collection, const std::vector<std::string>& names);

}  // namespace airlock::cli
