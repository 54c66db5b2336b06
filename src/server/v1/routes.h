// The REST API. Handlers only translate; api/routes.h declares what they take and give.
#pragma once

#include "api/common.h"
#include "server/http/router.h"
#include "server/metrics.h"
#include "server/preview/preview.h"
#include "service/service.h"
#include "service/tenancy/keys.h"

namespace airlock::server::v1 {

// What the handlers work with.
struct Context {
  service::Service& service;
  Clients& clients;
  Metrics& metrics;
  std::optional<PreviewBase> previews;  // Empty without a TCP listener.
  // The connections of those who asked the daemon to stop. They are closed when it has.
  std::vector<Fd>& stop_waiters;
  Event stop_requested;
  bool suspends_at_stop = false;
  std::optional<std::string> url;          // Of the TCP listener.
  std::optional<std::string> console_url;  // The setting, as an origin.
  // Where a browser on this host finds the console. The server sets this, and may open a port for it.
  std::function<std::string()> local_origin;

  struct Readiness {
    AsyncMutex checking;
    std::optional<SteadyClock::time_point> checked_at;
    std::optional<Code> obstacle;
  } readiness;
};

std::vector<Route> routes(Context& context);
// Those of the metrics' port.
std::vector<Route> monitoring_routes(Context& context);

}  // namespace airlock::server::v1
