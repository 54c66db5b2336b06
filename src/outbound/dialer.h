// The sandbox's only way out. It checks every destination against the policy again, so that even a gateway
// under the guest's control reaches only allowed hosts.
#pragma once

#include <deque>

#include "base/async/task.h"
#include "base/os/fd.h"
#include "wire/shim.h"

namespace airlock::outbound {

// Refusals are thrown as `forbidden`, failures as `unreachable`.
class Dialer {
 public:
  struct Dialled {
    Fd socket;
    policy::Destination destination;
  };

  explicit Dialer(wire::Egress egress) : egress_(std::move(egress)) {}

  const policy::Rulebook& rulebook() const { return rulebook_; }
  void set_rulebook(policy::Rulebook rulebook) { rulebook_ = std::move(rulebook); }
  // Lets one connection, in the next minute, pass an ask rule.
  void admit_once(policy::Destination destination);

  // The name's addresses, without those that may not be dialled. There may be none behind a proxy.
  Task<std::vector<policy::Address>> look_up(std::string host);
  // The DNS server's reply, for SRV, TXT or MX records.
  Task<std::string> query_records(std::string host, uint16_t type);
  // `relays` is given what has to run for as long as the connection lasts.
  Task<Dialled> dial(wire::Dial request, TaskGroup& relays);

 private:
  struct Ticket {
    policy::Destination destination;
    SteadyClock::time_point issued;
  };

  bool take_ticket(const policy::Destination& destination);
  void require_allowed(const policy::Destination& destination, bool approved) const;
  bool uses_proxy(const policy::Destination& destination) const;
  Task<std::vector<policy::Address>> resolve_if_able(policy::HostName name);
  void refuse_own_services(const policy::Address& address, uint16_t port,
                           std::span<const policy::Address> own) const;
  Task<Dialled> dial_host_port(policy::Destination destination, bool approved) const;
  // The destination at each address that may be dialled. Throws if there is none.
  std::vector<policy::Destination> permitted(const policy::Destination& destination,
                                             const std::vector<policy::Address>& addresses) const;
  Task<Fd> connect_to_proxy() const;

  wire::Egress egress_;
  policy::Rulebook rulebook_;
  std::deque<Ticket> tickets_;
  SteadyClock::time_point no_dns_until_;
};

}  // namespace airlock::outbound
