// The way out through a corporate proxy. The gateway never holds a connection on which it could name another
// host, and never sees the proxy's password.
#pragma once

#include "base/async/task.h"
#include "base/os/fd.h"
#include "wire/shim.h"

namespace airlock::outbound {

// Returns the socket once the proxy has answered CONNECT. Throws `unreachable`.
Task<Fd> open_tunnel(Fd socket, const wire::Proxy& proxy, policy::Destination destination);

// Most proxies refuse CONNECT to port 80. This passes one request from the gateway on, with an absolute URL.
Task<> relay_request(Fd gateway, Fd socket, wire::Proxy proxy, policy::Destination destination);

}  // namespace airlock::outbound
