// Where one flow from the guest leads.
#pragma once

#include <optional>

#include <boost/describe.hpp>

#include "policy/address.h"
#include "policy/host_name.h"

namespace airlock::policy {

// What a guest calls its host's loopback.
inline constexpr std::string_view kHostAlias = "host.airlock.internal";

// `http` is ended by the gateway, and judged request by request. The others are tunnels.
BOOST_DEFINE_FIXED_ENUM_CLASS(Protocol, uint8_t, http, tls, tcp)

struct Destination {
  Protocol protocol = Protocol::http;
  std::optional<HostName> host;
  // With no host, the one that the guest chose. Otherwise the one that the shim found, once it has.
  std::optional<Address> address;
  uint16_t port = 0;
  // At an address that the operator had to open, so a rule has to name it.
  bool is_private = false;
  // A proxy resolves it, and the operator has not consented to '*' there.
  bool is_unchecked = false;

  bool is_host_loopback() const { return host && host->str() == kHostAlias; }
  std::string host_text() const { return host ? host->str() : address.value_or(Address()).str(); }
};
BOOST_DESCRIBE_STRUCT(Destination, (), (protocol, host, address, port, is_private, is_unchecked))

}  // namespace airlock::policy
