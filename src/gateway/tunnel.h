// A connection whose bytes are passed on unread: for tcp://, tls:// and CIDR rules. It never carries a
// secret.
#pragma once

#include "gateway/context.h"
#include "gateway/recording.h"

namespace airlock::gateway {

// Throws a refusal or a failure, after which the guest's connection is reset.
Task<> serve_tunnel(Context& context, MaybeTlsStream& guest, policy::Destination destination,
                    Recording& record);

// Returns once the connection is allowed, which may take an approval. Throws `forbidden`.
Task<> authorize_connection(Flow& flow, MaybeTlsStream& guest);

}  // namespace airlock::gateway
