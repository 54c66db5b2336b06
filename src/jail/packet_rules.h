// The taps and packet rules of a sandbox's network. These act on the namespace that they are called in.
#pragma once

#include <cstdint>
#include <string_view>

#include <sys/types.h>

namespace airlock::jail {

struct Tap {
  std::string_view name;
  std::string_view mac;
  std::string_view address;
  std::string_view netmask;
  std::string_view guest_address;
};

// The tap outlives this call, and only `owner` can attach to it.
void create_tap(const Tap& tap, uid_t owner);

// From `egress`, DNS goes to `dns_port`, other TCP to `web_port`, and all else is refused. From `control`,
// only replies are admitted. A packet that does not have the guest's source address is dropped first.
void install_packet_rules(const Tap& egress, const Tap& control, uint16_t dns_port, uint16_t web_port);
uint64_t count_spoofed_packets();
// Drops what exceeds this rate in either direction, which TCP takes as a sign to slow down.
void limit_rate(std::string_view tap, uint64_t mib_per_second);

}  // namespace airlock::jail
