// A connection to a PostgreSQL server that the sandbox has a secret for. The gateway logs in, over TLS that
// it has verified, and then relays. The guest's client is never asked for a password.
#pragma once

#include "gateway/context.h"
#include "gateway/recording.h"

namespace airlock::gateway {

bool has_postgres_secret(const Keyring& keyring, const policy::Destination& destination);

// A refusal or a failure before the login is explained to the guest's client, and thrown too.
Task<> serve_postgres(Context& context, MaybeTlsStream& guest, policy::Destination destination,
                      Recording& record);

}  // namespace airlock::gateway
