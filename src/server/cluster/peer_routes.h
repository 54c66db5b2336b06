// Answers the calls of service/cluster/peer_calls.h.
#pragma once

#include "server/http/router.h"
#include "service/service.h"

namespace airlock::server {

std::vector<Route> peer_routes(service::Service& service);

}  // namespace airlock::server
