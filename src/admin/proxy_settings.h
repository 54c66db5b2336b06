#pragma once

#include "admin/settings.h"

namespace airlock::admin {

// From the settings, or else from HTTPS_PROXY and NO_PROXY in either case. Throws invalid_request.
std::optional<wire::Proxy> choose_proxy(const Settings& options);
// What the settings say of a proxy, as the variables that other programs read.
StringMap proxy_variables(const Settings& options);

}  // namespace airlock::admin
