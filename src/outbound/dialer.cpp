#include "outbound/dialer.h"

#include <algorithm>

#include <arpa/nameser.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/os/sockets.h"
#include "outbound/proxy.h"
#include "outbound/resolver.h"

namespace airlock::outbound {
namespace {

using policy::Address;
using policy::Destination;

// Of each family, since the host may have a route for only one.
constexpr size_t kMaxAddresses = 8;
constexpr size_t kMaxRelays = 2048;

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

// Tries each in turn, and leaves the one that answered first in `candidates`.
Task<Fd> connect_to_any(std::vector<Destination>& candidates,
                        const std::function<void(const Destination&)>& recheck) {
  std::optional<Error> first_error;
  for (const Destination& candidate : std::vector(candidates)) {
    recheck(candidate);
    Fd socket;
    const auto address = SocketAddress::from(candidate.address.value().str(), candidate.port);
    const auto error =
        co_await attempt(store_result(connect_within(candidates.size() > 1 ? 4s : 15s, address), socket));
    if (!error) {
      candidates.front() = candidate;
      co_return socket;
    }
    if (!first_error) first_error = error;
  }
  fail(Code::unreachable, "{}: {}", candidates.at(0).host_text(), first_error.value().what());
}

}  // namespace

void Dialer::admit_once(Destination destination) {
  if (tickets_.size() >= 4 * wire::kMaxQuestions) tickets_.pop_front();
  tickets_.push_back({std::move(destination), SteadyClock::now()});
}

bool Dialer::take_ticket(const Destination& destination) {
  const auto found = std::ranges::find_if(tickets_, [&](const Ticket& ticket) {
    return elapsed_since(ticket.issued) < 1min &&
           policy::Rule::for_all_of(ticket.destination) == policy::Rule::for_all_of(destination) &&
           ticket.destination.port == destination.port;
  });
  if (found == tickets_.end()) return false;
  tickets_.erase(found);
  return true;
}

void Dialer::require_allowed(const Destination& destination, bool approved) const {
  const policy::Verdict verdict = rulebook_.judge(destination);
  if (verdict.is_denied()) throw Error(Code::forbidden, verdict.reason);
  if (verdict.decision == policy::Decision::ask && !approved)
    fail(Code::forbidden, "the rule '{}' needs an approval for it", verdict.rule);
}

bool Dialer::uses_proxy(const Destination& destination) const {
  return egress_.proxy && std::ranges::none_of(egress_.proxy->bypass, [&](const policy::Rule& rule) {
           return rule.restricts(destination);
         });
}

// A host behind a proxy often has no DNS, and must not be made to wait for it at every request.
Task<std::vector<Address>> Dialer::resolve_if_able(policy::HostName name) {
  std::vector<Address> addresses;
  if (SteadyClock::now() < no_dns_until_) co_return addresses;
  const auto error =
      co_await attempt(store_result(with_timeout(1s, "DNS", resolve(name, egress_.dns_servers)), addresses));
  if (error && error->code() == Code::timeout) no_dns_until_ = SteadyClock::now() + 1min;
  co_return addresses;
}

void Dialer::refuse_own_services(const Address& address, uint16_t port, std::span<const Address> own) const {
  if (std::ranges::count(egress_.daemon_ports, port) > 0 && policy::is_this_host(address, own))
    fail(Code::forbidden, "that is the Airlock daemon's own port");
  if (std::ranges::any_of(egress_.cluster_ranges,
                          [&](const policy::Cidr& range) { return range.contains(address); }) ||
      std::ranges::count(egress_.cluster_endpoints, SocketAddress::from(address.str(), port).str()) > 0)
    fail(Code::forbidden, "that address belongs to Airlock's own cluster");
}

Task<Dialer::Dialled> Dialer::dial_host_port(Destination destination, bool approved) const {
  const auto recheck = [&](const Destination& there) { require_allowed(there, approved); };
  std::vector<Destination> candidates;
  // A server that was told to listen on "localhost" may have taken either.
  for (const char* loopback : {"127.0.0.1", "::1"}) {
    destination.address = Address::parse(loopback);
    refuse_own_services(*destination.address, destination.port, {});
    candidates.push_back(destination);
  }
  Fd socket = co_await connect_to_any(candidates, recheck);
  recheck(candidates.front());
  co_return Dialled{std::move(socket), candidates.front()};
}

std::vector<Destination> Dialer::permitted(const Destination& destination,
                                           const std::vector<Address>& addresses) const {
  const auto own = own_addresses();
  std::vector<Destination> found;
  std::string refusal;
  size_t ipv4_count = 0;
  size_t ipv6_count = 0;
  for (const auto& address : addresses) {
    refuse_own_services(address, destination.port, own);
    Destination there = destination;
    there.address = address;
    there.is_private = policy::reason_to_refuse(address, own, {}).has_value();
    // The address itself is left out: the guest has no business mapping the operator's network.
    if (const auto kind = policy::reason_to_refuse(address, own, egress_.allow_private)) {
      refusal = fmt::format("{} {} {}; the operator can open its range with airlock serve --allow-private",
                            destination.host_text(), destination.host ? "resolves to" : "is", *kind);
    } else if (const auto verdict = rulebook_.judge(there); verdict.is_denied()) {
      refusal = verdict.reason;
    } else if (size_t& count = address.is_v4() ? ipv4_count : ipv6_count; count++ < kMaxAddresses) {
      found.push_back(std::move(there));
    }
  }
  if (found.empty()) throw Error(Code::forbidden, refusal);
  return found;
}

Task<std::vector<Address>> Dialer::look_up(std::string host) {
  const auto name = policy::HostName::parse(host);
  if (!rulebook_.resolves(name)) fail(Code::forbidden, "no rule allows {}", name.str());
  auto addresses =
      co_await (uses_proxy({.host = name}) ? resolve_if_able(name) : resolve(name, egress_.dns_servers));
  const auto own = own_addresses();
  const size_t refused = std::erase_if(addresses, [&](const Address& address) {
    return policy::reason_to_refuse(address, own, egress_.allow_private) ||
           !rulebook_.resolves(name, address, policy::reason_to_refuse(address, own, {}).has_value());
  });
  if (addresses.empty() && refused > 0) fail(Code::forbidden, "none of its addresses may be reached");
  addresses.resize(std::min(addresses.size(), kMaxAddresses));
  co_return addresses;
}

Task<std::string> Dialer::query_records(std::string host, uint16_t type) {
  const auto name = policy::HostName::parse(host);
  if (!rulebook_.may_query_records(name) || (type != ns_t_srv && type != ns_t_txt && type != ns_t_mx))
    fail(Code::forbidden, "no rule allows {}", name.str());
  co_return co_await with_timeout(uses_proxy({.host = name}) ? 1s : 15s, "DNS",
                                  ask_for_records(name, type, egress_.dns_servers));
}

Task<Fd> Dialer::connect_to_proxy() const {
  const wire::Proxy& proxy = egress_.proxy.value();
  const auto literal = Address::try_parse(proxy.host);
  std::vector<Destination> candidates;
  for (const auto& address : literal
                                 ? std::vector{*literal}
                                 : co_await resolve(policy::HostName::parse(proxy.host), egress_.dns_servers))
    candidates.push_back({.address = address, .port = proxy.port});
  co_return co_await connect_to_any(candidates, [](const Destination&) {});
}

Task<Dialer::Dialled> Dialer::dial(wire::Dial request, TaskGroup& relays) {
  // Of a named host, the gateway's idea of the address counts for nothing.
  Destination destination{
      request.destination.protocol, request.destination.host, {}, request.destination.port};
  if (!destination.host) destination.address = request.destination.address.value();
  const bool approved = take_ticket(destination);
  const auto recheck = [&](const Destination& there) { require_allowed(there, approved); };
  recheck(destination);
  if (destination.is_host_loopback()) co_return co_await dial_host_port(destination, approved);

  const bool proxied = uses_proxy(destination);
  std::vector<Address> addresses;
  if (destination.host) {
    const auto& name = *destination.host;
    addresses = co_await (proxied ? resolve_if_able(name) : resolve(name, egress_.dns_servers));
  } else {
    addresses = {*destination.address};
  }
  auto candidates = addresses.empty() ? std::vector{destination} : permitted(destination, addresses);

  Fd socket;
  if (!proxied || !uses_proxy(candidates.front())) {
    socket = co_await connect_to_any(candidates, recheck);
  } else {
    // The proxy resolves the name for itself, to who knows what.
    candidates.front().is_unchecked = destination.host && !egress_.proxy->any_host;
    recheck(candidates.front());
    if (const auto error = co_await attempt(store_result(connect_to_proxy(), socket))) {
      report(std::string("cannot reach the proxy: ") + error->what());
      fail(Code::unreachable, "the host cannot reach its proxy");
    }
    recheck(candidates.front());
    if (!request.plain_http || destination.protocol != policy::Protocol::http) {
      socket = co_await with_timeout(30s, "the proxy",
                                     open_tunnel(std::move(socket), *egress_.proxy, destination));
    } else {
      if (relays.size() >= kMaxRelays)
        fail(Code::insufficient_resources, "too many requests wait for the proxy");
      auto [ours, theirs] = make_socket_pair();
      relays.spawn(relay_request(std::move(ours), std::exchange(socket, std::move(theirs)), *egress_.proxy,
                                 destination));
    }
  }
  recheck(candidates.front());
  co_return Dialled{std::move(socket), candidates.front()};
}

}  // namespace airlock::outbound
