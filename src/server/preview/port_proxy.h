// Passes an HTTP request or a WebSocket on to a server in a guest.
#pragma once

#include "server/http/exchange.h"
#include "service/sandboxes/sandbox.h"

namespace airlock::server {

// Without what was meant only for this hop.
http::Head as_forwarded(const http::Head& original);
Task<> proxy_to_port(Exchange& exchange, service::Sandbox& sandbox, uint16_t port, const http::Head& request);

// Notes in the sandbox's audit log that the caller has used a port. A page's many requests make one record a
// minute.
Task<> record_port_visit(Exchange& exchange, service::AuditLogs& audit, const std::string& sandbox,
                         uint16_t port);

}  // namespace airlock::server
