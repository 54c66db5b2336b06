// The guest's DNS. Only an address query for a name that the policy admits leads to a lookup outside; every
// other name gets one fixed address. No answer grants anything, since connections are judged by name.
#pragma once

#include "gateway/context.h"

namespace airlock::gateway {

Task<> serve_dns_datagrams(Fd socket, Context& context);
Task<> serve_dns_stream(Fd socket, Context& context);

}  // namespace airlock::gateway
