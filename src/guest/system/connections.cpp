#include "guest/system/connections.h"

#include <array>
#include <cstring>
#include <vector>

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include "base/error.h"

namespace airlock::guest {
namespace {

// Sends one request, and returns the sockets of its reply.
std::vector<inet_diag_msg> ask(int table, uint16_t type, uint16_t flags, const inet_diag_req_v2& request) {
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } message{{sizeof message, type, static_cast<uint16_t>(NLM_F_REQUEST | flags)}, request};
  write_all(table, {reinterpret_cast<const char*>(&message), sizeof message});

  std::vector<inet_diag_msg> sockets;
  alignas(nlmsghdr) std::array<char, 32768> buffer;
  for (;;) {
    size_t left = read_some(table, buffer);
    for (auto* part = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(part, left);
         part = NLMSG_NEXT(part, left)) {
      // An error here is a connection that has ended by itself meanwhile.
      if (part->nlmsg_type == NLMSG_DONE || part->nlmsg_type == NLMSG_ERROR) return sockets;
      std::memcpy(&sockets.emplace_back(), NLMSG_DATA(part), sizeof(inet_diag_msg));
    }
  }
}

}  // namespace

Fd open_connection_table() {
  return Fd(
      check(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), "open the table of sockets"));
}

void abort_outside_connections(int table, std::string_view own_address, int spared) {
  const in_addr_t own = ::inet_addr(std::string(own_address).c_str());
  struct stat status{};
  check(::fstat(spared, &status), "examine a socket");
  // Java, for one, makes its IPv4 connections with IPv6 sockets.
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const size_t word = family == AF_INET ? 0 : 3;
    inet_diag_req_v2 request{
        .sdiag_family = family,
        .sdiag_protocol = IPPROTO_TCP,
        .idiag_states = ~(1U << TCP_LISTEN | 1U << TCP_TIME_WAIT | 1U << TCP_CLOSE) & 0xfff};
    for (const auto& socket : ask(table, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, request)) {
      if (socket.id.idiag_src[word] != own || socket.id.idiag_dst[word] == own ||
          socket.idiag_inode == status.st_ino)
        continue;
      request.id = socket.id;
      ask(table, SOCK_DESTROY, NLM_F_ACK, request);
    }
  }
}

}  // namespace airlock::guest
