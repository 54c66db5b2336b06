#pragma once

#include <vector>

#include "base/async/task.h"
#include "policy/address.h"
#include "policy/host_name.h"

namespace airlock::outbound {

// Looks up exactly this name, with no search domains, in the hosts file and then in DNS. IPv4 addresses come
// first. With no `servers` it asks the host's own. Throws `unreachable`.
Task<std::vector<policy::Address>> resolve(policy::HostName name, std::vector<std::string> servers);
// The server's whole reply for exactly this name. It is empty if there is no such record.
Task<std::string> ask_for_records(policy::HostName name, uint16_t type, std::vector<std::string> servers);

}  // namespace airlock::outbound
