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
  // Where a request would go, which a cluster needs to know first.
  struct Destination {
    std::optional<PreviewBase::Target> sandbox;
    bool is_signed_url = false;  // It is for the sandbox plane, and names no sandbox.
    bool is_control = false;
  };
  Destination destination_of(const http::Head& request) const;
  // For the control plane. Throws `unauthorized`.
  void authenticate(Exchange& exchange) const;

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
