// One request and its reply, in HTTP/1.1, HTTP/2 or as a WebSocket. The request is judged, rebuilt, given its
// secrets last, and sent on a connection that the shim dialled by name.
#pragma once

#include <variant>

#include "gateway/context.h"

namespace airlock::gateway {

// The guest's connection that a request came on.
struct InboundConnection {
  policy::Transport transport;
  bool http2 = false;
  AuditRecord& record;  // The connection's own.
  size_t requests = 0;
};

// `request` is an error if it could not be read. A refusal or a failure is recorded, and explained to the
// guest unless its reply has begun.
Task<> serve_exchange(Context& context, InboundConnection& connection, Leg& guest,
                      std::variant<http::Head, Error> request);

}  // namespace airlock::gateway
