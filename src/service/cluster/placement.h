// Which host a sandbox should go to. There is no I/O here.
#pragma once

#include <random>

#include "model/host.h"

namespace airlock::service {

struct PlacementWish {
  std::optional<MachineClass> machine;  // Of the memory that is to be restored.
  std::string last_host;                // It probably has the bytes.
  std::string source;                   // As in HostRecord::warm_sources.
  // Calls with the same key go to the same host, for as long as the hosts stay the same.
  std::optional<std::string> sticky_key;
};

// The hosts that take sandboxes, best first. Each may still refuse.
std::vector<HostStatus> rank_hosts(std::vector<HostStatus> hosts, const PlacementWish& wish,
                                   std::mt19937& random);

// How many hosts would hold the running sandboxes and leave a fifth of their room free.
uint64_t hosts_wanted(const std::vector<HostStatus>& hosts);

}  // namespace airlock::service
