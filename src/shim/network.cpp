#include "shim/network.h"

#include <netinet/tcp.h>

#include "base/os/sockets.h"
#include "jail/packet_rules.h"
#include "wire/machine_layout.h"

namespace airlock::shim {
namespace {

constexpr uint16_t kDnsPort = 5300;
constexpr uint16_t kWebPort = 8000;

jail::Tap tap_of(const wire::Link& link) {
  return {link.tap, link.host_mac, link.host_address, wire::kLinkNetmask, link.guest_address};
}

// The guest is no distance away, so a host's choice of BBR would only spend timers and smaller packets on it.
// Every kernel has Reno. The connections of a listener inherit this.
void send_without_pacing(int socket) {
  constexpr std::string_view kAlgorithm = "reno";
  check(::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, kAlgorithm.data(), kAlgorithm.size()),
        "choose a socket's congestion control");
}

}  // namespace

GatewayListeners build_network(const jail::NetworkNamespace& network, uid_t vmm_uid, uint64_t network_mib) {
  auto sockets = network.open_inside([&] {
    const jail::Tap egress = tap_of(wire::kEgressLink);
    const jail::Tap control = tap_of(wire::kControlLink);
    jail::install_packet_rules(egress, control, kDnsPort, kWebPort);
    if (network_mib > 0) jail::limit_rate(egress.name, network_mib);
    jail::create_tap(egress, vmm_uid);
    jail::create_tap(control, vmm_uid);
    std::vector<Fd> listeners;
    listeners.push_back(listen_on(SocketAddress::from(egress.address, kWebPort)));
    send_without_pacing(listeners.back().get());
    listeners.push_back(listen_on(SocketAddress::from(egress.address, kDnsPort)));
    listeners.push_back(listen_on(SocketAddress::from(egress.address, kDnsPort), SOCK_DGRAM));
    return listeners;
  });
  return {std::move(sockets.at(0)), std::move(sockets.at(1)), std::move(sockets.at(2))};
}

}  // namespace airlock::shim
