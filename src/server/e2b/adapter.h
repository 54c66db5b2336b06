// E2B's API, on the daemon's TCP port, as a translation onto the same service as /v1. It has two planes. The
// control plane takes an API key. The sandbox plane takes a sandbox's own tokens: it stands in for envd,
// E2B's agent, and passes requests for other ports on to the guest.
#pragma once

#include "server/e2b/templates/builds.h"
#include "server/http/router.h"
#include "server/preview/preview.h"
#include "service/tenancy/keys.h"

namespace airlock::server::e2b {

using Handle = service::SandboxHandle;

class Adapter {
 public:
  Adapter(service::Service& served, PreviewBase base, Executor executor);

  // Returns false, having done nothing, for a request that is not E2B's.
  Task<bool> handle(Exchange& exchange);
  Task<> stop() { return builds.stop(); }

  service::Service& service;
  PreviewBase previews;
  Builds builds;
  std::map<std::string, std::deque<json::object>> metrics;  // By sandbox, oldest first.

 private:
  Task<> serve_control(Exchange& exchange);
  Task<> serve_sandbox(Exchange& exchange, std::optional<PreviewBase::Target> target);

  std::vector<Route> routes_;
};

}  // namespace airlock::server::e2b
