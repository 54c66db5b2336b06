#pragma once

#include "wire/channel.h"

namespace airlock::guest {

// Answers ConnectPort: joins the caller to a server that listens on any of the guest's addresses.
Task<> forward_port(wire::Channel& channel, uint16_t port);

}  // namespace airlock::guest
