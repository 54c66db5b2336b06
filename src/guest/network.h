#pragma once

#include "base/fd.h"

namespace airlock::guest {

// Configures both links, and returns the agent's listening socket. The control link lives in a network
// namespace that only this socket keeps alive, so no firewall or route in the guest can cut it.
Fd start_network();

}  // namespace airlock::guest
