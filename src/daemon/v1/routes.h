// The REST API. Handlers only translate; openapi.json describes them.
#pragma once

#include "daemon/keys.h"
#include "daemon/metrics.h"
#include "daemon/preview.h"
#include "daemon/router.h"
#include "image/images.h"

namespace airlock::daemon::v1 {

// With this the operator chooses a project.
inline constexpr std::string_view kProjectHeader = "Airlock-Project";

struct Api {
  sandbox::Host& host;
  sandbox::Service& service;
  image::Images& images;
  Keys& keys;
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

}  // namespace airlock::daemon::v1
