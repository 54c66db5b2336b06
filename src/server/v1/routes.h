// The REST API. Handlers only translate; openapi.json describes them.
#pragma once

#include "server/http/router.h"
#include "server/metrics.h"
#include "server/preview/preview.h"
#include "service/service.h"
#include "service/tenancy/keys.h"

namespace airlock::server::v1 {

// With this the operator chooses a project.
inline constexpr std::string_view kProjectHeader = "Airlock-Project";

struct Api {
  service::Service& service;
  Clients& clients;
  Metrics& metrics;
  std::optional<PreviewBase> previews;  // Empty without a TCP listener.
  // The connections of those who asked the daemon to stop. They are closed when it has.
  std::vector<Fd>& stop_waiters;
  Event stop_requested;
  bool suspends_at_stop = false;
  std::optional<std::string> url;  // Of the TCP listener.

  struct Readiness {
    AsyncMutex checking;
    std::optional<SteadyClock::time_point> checked_at;
    std::optional<Code> obstacle;
  } readiness;
};

std::vector<Route> routes(Api& api);
// Those of the metrics' port.
std::vector<Route> monitoring_routes(Api& api);

}  // namespace airlock::server::v1
