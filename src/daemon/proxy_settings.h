#pragma once

#include "daemon/serve.h"
#include "sandbox/host.h"

namespace airlock::daemon {

// From --proxy and --no-proxy, or else from HTTPS_PROXY and NO_PROXY in either case. Throws invalid_request.
std::optional<sandbox::Proxy> choose_proxy(const ServeOptions& options);

}  // namespace airlock::daemon
