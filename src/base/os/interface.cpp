#include "base/os/interface.h"

#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include "base/os/sockets.h"
#include "base/text.h"

namespace airlock {
namespace {

sockaddr ipv4(std::string_view address) { return *SocketAddress::from(address, 0).get(); }

}  // namespace

Interface::Interface(std::string name) : name_(std::move(name)), socket_(make_socket(AF_INET, SOCK_DGRAM)) {}

ifreq Interface::request() const {
  ifreq result{};
  name_.copy(result.ifr_name, IFNAMSIZ - 1);
  return result;
}

void Interface::rename(const std::string& name) {
  if (name == name_) return;
  ifreq change = request();
  name.copy(change.ifr_newname, IFNAMSIZ - 1);
  check(::ioctl(socket_.get(), SIOCSIFNAME, &change), "rename {}", name_);
  name_ = name;
}

void Interface::set_mac(std::string_view mac) {
  ifreq change = request();
  change.ifr_hwaddr.sa_family = ARPHRD_ETHER;
  char* out = change.ifr_hwaddr.sa_data;
  for (const auto pair : split(mac, ':'))
    *out++ = static_cast<char>(parse_integer<uint8_t>(pair, 16).value_or(0));
  check(::ioctl(socket_.get(), SIOCSIFHWADDR, &change), "set the MAC of {}", name_);
}

void Interface::set_address(std::string_view address, std::string_view netmask) {
  ifreq change = request();
  change.ifr_addr = ipv4(address);
  check(::ioctl(socket_.get(), SIOCSIFADDR, &change), "set the address of {}", name_);
  change.ifr_netmask = ipv4(netmask);
  check(::ioctl(socket_.get(), SIOCSIFNETMASK, &change), "set the netmask of {}", name_);
}

void Interface::bring_up() {
  ifreq change = request();
  check(::ioctl(socket_.get(), SIOCGIFFLAGS, &change), "read the flags of {}", name_);
  change.ifr_flags |= IFF_UP;
  check(::ioctl(socket_.get(), SIOCSIFFLAGS, &change), "bring up {}", name_);
}

void Interface::add_default_route(std::string_view router) {
  rtentry route{};
  route.rt_dst = route.rt_genmask = ipv4("0.0.0.0");
  route.rt_gateway = ipv4(router);
  route.rt_flags = RTF_UP | RTF_GATEWAY;
  check(::ioctl(socket_.get(), SIOCADDRT, &route), "add a default route on {}", name_);
}

// The one operation here that has no ioctl.
void Interface::move_to_namespace(int network_namespace) {
  struct {
    nlmsghdr header;
    ifinfomsg link;
    rtattr attribute;
    int target;
  } change{};
  change.header = {
      .nlmsg_len = sizeof change, .nlmsg_type = RTM_SETLINK, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK};
  change.link.ifi_index = static_cast<int>(::if_nametoindex(name_.c_str()));
  change.attribute = {.rta_len = RTA_LENGTH(sizeof change.target), .rta_type = IFLA_NET_NS_FD};
  change.target = network_namespace;

  const Fd netlink = make_socket(AF_NETLINK, SOCK_RAW);
  write_all(netlink.get(), {reinterpret_cast<const char*>(&change), sizeof change});
  struct {
    nlmsghdr header;
    nlmsgerr result;
  } reply{};
  read_some(netlink.get(), {reinterpret_cast<char*>(&reply), sizeof reply});
  if (reply.result.error != 0) fail_system(-reply.result.error, "move " + name_ + " to another namespace");
}

}  // namespace airlock
