#include "shim/dialer.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/sockets.h"
#include "shim/resolver.h"

namespace airlock::shim {
namespace {

using policy::Address;

constexpr size_t kMaxAddresses = 8;

std::vector<Address> own_addresses() {
  ifaddrs* first = nullptr;
  check(::getifaddrs(&first), "list the host's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  std::vector<Address> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (const auto address = Address::from_socket_address(entry->ifa_addr)) addresses.push_back(*address);
  }
  return addresses;
}

Task<Fd> connect_within(Duration limit, SocketAddress address) {
  const std::string what = "a connection to " + address.str();
  Fd socket = make_socket(address.family(), SOCK_STREAM);
  // A silent stream may last for hours, but an origin that has vanished must be noticed.
  set_socket_option(socket.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, 60);
  co_return co_await with_timeout(limit, what, connect_to(std::move(socket), address));
}

}  // namespace

Task<std::vector<Address>> Dialer::look_up(policy::HostName name, std::optional<uint16_t> port) const {
  if (!policy_.admits(name)) fail(Code::forbidden, "no rule allows {}", name.str());
  const auto resolved = co_await resolve(name, egress_.dns_servers);
  const auto own = own_addresses();
  std::vector<Address> permitted;
  std::string_view refusal;
  for (const auto& address : resolved) {
    if (port == egress_.daemon_port && policy::is_this_host(address, own))
      fail(Code::forbidden, "that is the Airlock daemon's own port");
    const auto reason = policy::reason_to_refuse(address, own, egress_.allow_private);
    if (reason) refusal = *reason;
    if (!reason && permitted.size() < kMaxAddresses) permitted.push_back(address);
  }
  // The address itself is left out: the guest has no business mapping the operator's network.
  if (permitted.empty()) {
    fail(Code::forbidden,
         "{} resolves to {}; the operator can open its range with airlock serve --allow-private", name.str(),
         refusal);
  }
  co_return permitted;
}

void Dialer::require_allowed(const policy::HostName& name, uint16_t port) const {
  if (!policy_.admits(name, port)) fail(Code::forbidden, "no rule allows {}:{}", name.str(), port);
}

Task<Fd> Dialer::dial(policy::HostName name, uint16_t port) const {
  require_allowed(name, port);
  const auto addresses = co_await look_up(name, port);
  std::optional<Error> first_error;
  for (const auto& address : addresses) {
    Fd socket;
    const Duration limit = addresses.size() > 1 ? 4s : 15s;
    const auto error = co_await attempt(
        store_result(connect_within(limit, SocketAddress::from(address.str(), port)), socket));
    require_allowed(name, port);
    if (!error) co_return socket;
    if (!first_error) first_error = error;
  }
  fail(Code::unreachable, "{}: {}", name.str(), first_error.value().what());
}

}  // namespace airlock::shim
