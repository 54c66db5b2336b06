// One TCP connection from the guest. It becomes a tunnel only if a rule grants one; all else must be HTTP.
#pragma once

#include "gateway/context.h"

namespace airlock::gateway {

Task<> serve_connection(Fd socket, Context& context);

}  // namespace airlock::gateway
