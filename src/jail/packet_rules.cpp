#include "jail/packet_rules.h"

#include <linux/if_tun.h>
#include <nftables/libnftables.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/interface.h"
#include "base/text.h"

namespace airlock::jail {
namespace {

// The guest has no IPv6 address, so every IPv6 source is a wrong one.
// Fragments are dropped before connection tracking can join them, at priority -400. With that and no
// forwarding, the host never fragments a packet whose checksum offsets a guest has chosen (CVE-2026-99999).
constexpr std::string_view kRules = R"(
table inet airlock {{
  counter spoofed {{}}
  chain drop_fragments {{
    type filter hook prerouting priority -450;
    ip saddr {{ {1}, {3} }} ip hdrlength != 5 drop
    ip frag-off & 0x3fff != 0 drop
  }}
  chain check_source {{
    type filter hook prerouting priority raw; policy drop;
    iifname "{0}" ip saddr {1} accept
    iifname "{2}" ip saddr {3} accept
    counter name spoofed
  }}
  chain to_gateway {{
    type nat hook prerouting priority dstnat;
    iifname "{0}" meta l4proto {{ tcp, udp }} th dport 53 redirect to :{4}
    iifname "{0}" meta l4proto tcp redirect to :{5}
  }}
  chain refuse_the_rest {{
    type filter hook prerouting priority filter; policy drop;
    iifname "{0}" ct status dnat accept
    iifname "{2}" meta l4proto tcp ct direction reply accept
    iifname "{0}" meta l4proto != tcp reject
  }}
  chain never_forward {{
    type filter hook forward priority filter; policy drop;
  }}
}})";

constexpr std::string_view kRateRules = R"(
table inet airlock {{
  chain limit_from_guest {{
    type filter hook prerouting priority mangle;
    iifname "{0}" limit rate over {1} mbytes/second drop
  }}
  chain limit_to_guest {{
    type filter hook postrouting priority filter;
    oifname "{0}" limit rate over {1} mbytes/second drop
  }}
}})";

std::string run_nftables(const std::string& commands) {
  const std::unique_ptr<nft_ctx, decltype(&nft_ctx_free)> context(nft_ctx_new(NFT_CTX_DEFAULT), nft_ctx_free);
  nft_ctx_buffer_output(context.get());
  nft_ctx_buffer_error(context.get());
  if (nft_run_cmd_from_buffer(context.get(), commands.c_str()) != 0) {
    fail(Code::internal, "nftables failed: {}", printable(trim(nft_ctx_get_error_buffer(context.get()))));
  }
  return nft_ctx_get_output_buffer(context.get());
}

}  // namespace

void create_tap(const Tap& tap, uid_t owner) {
  Interface interface{std::string(tap.name)};
  ifreq request = interface.request();
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  const Fd device = open_file("/dev/net/tun", O_RDWR);
  check(::ioctl(device.get(), TUNSETIFF, &request), "create a tap");
  check(::ioctl(device.get(), TUNSETOWNER, owner), "set a tap's owner");
  check(::ioctl(device.get(), TUNSETPERSIST, 1), "keep a tap");
  const Path ipv6_switch = fmt::format("/proc/sys/net/ipv6/conf/{}/disable_ipv6", tap.name);
  if (fs::exists(ipv6_switch)) write_file(ipv6_switch, "1");
  interface.set_mac(tap.mac);
  interface.set_address(tap.address, tap.netmask);
  interface.bring_up();
}

void install_packet_rules(const Tap& egress, const Tap& control, uint16_t dns_port, uint16_t web_port) {
  // A new namespace may inherit the host's setting.
  write_file("/proc/sys/net/ipv4/ip_forward", "0");
  // A refusal that was rate-limited away would look like a hang.
  write_file("/proc/sys/net/ipv4/icmp_ratemask", "0");
  run_nftables(fmt::format(kRules, egress.name, egress.guest_address, control.name, control.guest_address,
                           dns_port, web_port));
}

void limit_rate(std::string_view tap, uint64_t mib_per_second) {
  run_nftables(fmt::format(kRateRules, tap, mib_per_second));
}

uint64_t count_spoofed_packets() {
  const std::string listing = run_nftables("list counter inet airlock spoofed");
  const std::string_view rest = std::string_view(listing).substr(listing.find("packets "));
  return parse_integer<uint64_t>(split(rest, ' ').at(1)).value();
}

}  // namespace airlock::jail
