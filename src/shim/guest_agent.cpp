#include "shim/guest_agent.h"

#include "base/os/sockets.h"
#include "wire/machine_layout.h"

namespace airlock::shim {

std::vector<Fd> GuestAgent::make_sockets(size_t count) const {
  return network_.open_inside([&] {
    std::vector<Fd> sockets;
    while (sockets.size() < count) sockets.push_back(make_socket(AF_INET, SOCK_STREAM));
    return sockets;
  });
}

Task<Fd> GuestAgent::connect() const {
  Fd socket = std::move(make_sockets(1).at(0));
  // A socket that lingered would keep the namespace alive after its sandbox has gone.
  reset_on_close(socket.get());
  const auto address = SocketAddress::from(wire::kControlLink.guest_address, wire::kAgentPort);
  // A guest whose CPU is paused never answers.
  co_return co_await with_timeout(10s, "the guest's agent", connect_to(std::move(socket), address));
}

}  // namespace airlock::shim
