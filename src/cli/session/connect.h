#pragma once

#include "cli/ui/output.h"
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

// Whether the sandbox or volume that the call would describe is there.
template <class Route>
bool exists(const client::Client& client, const api::Call<Route>& describe) {
  try {
    client.open(describe);
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_not_found && error.code() != Code::volume_not_found) throw;
    return false;
  }
}

// Calls a route once for each id or name, and goes on past failures. Returns the exit status.
template <class Route>
int call_for_each(const Route& route, const Strings& names, const typename Route::Body& body = {}) {
  const auto client = connect();
  return for_each_reporting(names, [&](const std::string& name) { client.call(route(name), body); });
}

}  // namespace airlock::cli
