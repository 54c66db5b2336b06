// Decides which host of a cluster serves a request: its sandbox's owner, the best place for a new one, or
// this host.
//
// A request makes one hop. A host that is given one which is not its own refuses it, and the first host tries
// again.
#pragma once

#include "server/e2b/adapter.h"

namespace airlock::server {

struct Routing {
  service::Cluster& cluster;
  const e2b::Adapter* e2b;             // Null unless the request may be for E2B's API or for a preview.
  std::function<void()> authenticate;  // For /v1. It sets the caller, or throws.
  std::function<Task<>()> serve_here;
};

Task<> route_in_cluster(Exchange& exchange, const Routing& routing);

}  // namespace airlock::server
