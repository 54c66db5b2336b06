// Carrying on through a restart of the daemon.
#pragma once

#include "client/client.h"

namespace airlock::cli {

// Returns once the daemon answers again, however long that takes. A local one that stays away is started, as
// any other command would start it. A client that has never reached its daemon waits only a few
// seconds, and then throws `cause`.
void wait_for_daemon(const client::Client& client, const client::ConnectionLost& cause);

// From now on wait_for_daemon() throws at once, in every thread. It is for a program that has been told to
// end.
void stop_waiting_for_daemon();

// Repeats `calls` until no lost connection cuts them off, so they must be safe to repeat.
template <class Calls>
auto retrying(const client::Client& client, const Calls& calls) {
  for (;;) {
    try {
      return calls();
    } catch (const client::ConnectionLost& lost) {
      wait_for_daemon(client, lost);
    }
  }
}

}  // namespace airlock::cli
