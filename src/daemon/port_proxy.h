// Passes an HTTP request or a WebSocket on to a server in a guest.
#pragma once

#include "daemon/exchange.h"
#include "sandbox/sandbox.h"

namespace airlock::daemon {

// Without what was meant only for this hop.
http::Head as_forwarded(const http::Head& original);
Task<> proxy_to_port(Exchange& exchange, sandbox::Sandbox& sandbox, uint16_t port, const http::Head& request);

}  // namespace airlock::daemon
