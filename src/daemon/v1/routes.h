// The REST API. Handlers only translate; openapi.json describes them.
#pragma once

#include "daemon/preview.h"
#include "daemon/router.h"
#include "image/images.h"

namespace airlock::daemon::v1 {

struct Api {
  sandbox::Host& host;
  sandbox::Service& service;
  image::Images& images;
  std::optional<PreviewBase> previews;  // Empty without a TCP listener.
  // The connections of those who asked the daemon to stop. They are closed when it has.
  std::vector<Fd>& stop_waiters;
  Event stop_requested;
  std::optional<std::string> url;  // Of the TCP listener.
};

std::vector<Route> routes(Api& api);

}  // namespace airlock::daemon::v1
