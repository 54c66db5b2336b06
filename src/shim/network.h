// A sandbox's network: two taps, and no uplink.
#pragma once

#include "jail/network_namespace.h"

namespace airlock::shim {

struct GatewayListeners {
  Fd web;
  Fd dns_tcp;
  Fd dns_udp;
};

// Makes the taps and packet rules in an empty namespace, and returns the sockets that the guest's traffic
// lands on.
GatewayListeners build_network(const jail::NetworkNamespace& network, uid_t vmm_uid, uint64_t network_mib);

}  // namespace airlock::shim
