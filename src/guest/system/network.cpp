#include "guest/system/network.h"

#include <sched.h>

#include "base/os/files.h"
#include "base/os/interface.h"
#include "base/os/sockets.h"
#include "base/text.h"
#include "guest/system/connections.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

std::string interface_of(const wire::Link& link) {
  for (const auto& entry : fs::directory_iterator("/sys/class/net")) {
    if (trim(read_file(entry.path() / "address")) == link.guest_mac) return entry.path().filename();
  }
  fail(Code::internal, "the {} network card is missing", link.tap);
}

void configure(Interface& card, const wire::Link& link, const std::string& name) {
  card.rename(name);
  // With no IPv6 address there is no IPv6 route, so clients fall back at once.
  write_file("/proc/sys/net/ipv6/conf/" + name + "/disable_ipv6", "1");
  card.set_address(link.guest_address, wire::kLinkNetmask);
  card.bring_up();
}

void enter(const Fd& network) { check(::setns(network.get(), CLONE_NEWNET), "enter a network namespace"); }

}  // namespace

Network start_network() {
  const std::string control_name = interface_of(wire::kControlLink);
  const Fd main_network = open_file("/proc/self/ns/net", O_RDONLY);
  check(::unshare(CLONE_NEWNET), "make the control network");
  const Fd control_network = open_file("/proc/self/ns/net", O_RDONLY);
  enter(main_network);
  Interface(control_name).move_to_namespace(control_network.get());

  enter(control_network);
  Interface control(control_name);
  configure(control, wire::kControlLink, "control");
  Network network{listen_on(SocketAddress::from(wire::kControlLink.guest_address, wire::kAgentPort)),
                  open_connection_table()};

  enter(main_network);
  Interface("lo").bring_up();
  Interface egress(interface_of(wire::kEgressLink));
  configure(egress, wire::kEgressLink, "eth0");
  egress.add_default_route(wire::kEgressLink.host_address);
  network.main_connections = open_connection_table();
  return network;
}

}  // namespace airlock::guest
