// airlock-gateway is all the network that one guest has. It answers DNS, ends TLS, judges each request and
// adds secrets last. It parses hostile bytes, so it can open nothing itself: for a way out it asks its shim.
#pragma once

#include "gateway/context.h"

namespace airlock::gateway {

// Returns once nothing that the new settings forbid still moves.
Task<> apply_settings(Context& context, wire::Configure settings);

// Serves the descriptors of wire::GatewayDescriptor until the shim hangs up.
Task<> run();

}  // namespace airlock::gateway
