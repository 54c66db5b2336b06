#pragma once

#include "base/os/fd.h"

namespace airlock::guest {

struct Network {
  Fd listener;  // The agent's.
  // Netlink sockets that see the TCP connections of each namespace.
  Fd control_connections;
  Fd main_connections;
};

// Configures both links. The control link lives in a network namespace that only these sockets keep alive, so
// no firewall or route in the guest can cut it.
Network start_network();

}  // namespace airlock::guest
