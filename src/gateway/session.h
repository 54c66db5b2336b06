// One TCP connection from the guest. It must speak HTTP/1.1, plain or inside TLS: nothing is ever passed
// through. Each request is parsed, judged, rebuilt and sent on a connection that the shim dialled by name.
#pragma once

#include "gateway/context.h"

namespace airlock::gateway {

Task<> serve_web(Fd socket, Context& context);

}  // namespace airlock::gateway
