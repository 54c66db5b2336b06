// E2B's API, on the daemon's TCP port, as a translation onto the same service as /v1. It has two planes. The
// control plane takes an API key. The sandbox plane takes a sandbox's own tokens: it stands in for envd,
// E2B's agent, and passes requests for other ports on to the guest.
#pragma once

#include "daemon/e2b/builds.h"
#include "daemon/keys.h"
#include "daemon/preview.h"
#include "daemon/router.h"

namespace airlock::daemon::e2b {

using Handle = sandbox::Service::Handle;

class Adapter {
 public:
  Adapter(sandbox::Host& state, sandbox::Service& sandboxes, image::Images& templates, Keys& api_keys,
          PreviewBase base, Executor executor);

  // Returns false, having done nothing, for a request that is not E2B's.
  Task<bool> handle(Exchange& exchange);
  Task<> stop() { return builds.stop(); }

  sandbox::Host& host;
  sandbox::Service& service;
  image::Images& images;
  Keys& keys;
  PreviewBase previews;
  Builds builds;
  std::map<std::string, std::deque<json::object>> metrics;  // By sandbox, oldest first.

 private:
  Task<> serve_control(Exchange& exchange);
  Task<> serve_sandbox(Exchange& exchange, std::optional<PreviewBase::Target> target);

  std::vector<Route> routes_;
};

}  // namespace airlock::daemon::e2b
