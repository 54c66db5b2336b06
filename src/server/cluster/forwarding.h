// Passes a client's request on to another host of the cluster, and its reply back.
#pragma once

#include "server/http/exchange.h"
#include "service/cluster/membership.h"

namespace airlock::server {

// Returns the host's error, having answered nothing, if the exchange says that it will be retried. A host
// that cannot be reached gives not_ready.
Task<std::optional<Error>> forward_to_host(Exchange& exchange, service::Membership& membership,
                                           HostStatus host);

}  // namespace airlock::server
