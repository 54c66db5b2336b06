// Making, connecting and accepting sockets.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/async/stream.h"

namespace airlock {

class SocketAddress {
 public:
  // `host` is an IPv4 or IPv6 address, not a name.
  static SocketAddress from(std::string_view host, uint16_t port);
  static SocketAddress local_of(int socket);
  // Empty for a Unix socket, and for one that has been reset.
  static std::optional<SocketAddress> peer_of(int socket);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;
  uint16_t port() const { return ntohs(reinterpret_cast<const sockaddr_in&>(storage_).sin_port); }
  int family() const { return storage_.ss_family; }
  // "192.0.2.1:80" or "[2001:db8::1]:80".
  std::string str() const;

 private:
  sockaddr_storage storage_{};
};

struct HostPort {
  std::string host;  // Without brackets.
  std::optional<uint16_t> port;
};
// Splits "host", "host:port" or "[v6]:port". Empty if the port is not a number from 0 to 65535.
std::optional<HostPort> split_host_port(std::string_view text);

Fd make_socket(int family, int type);
std::pair<Fd, Fd> make_socket_pair();
// Over a Unix socket, without waiting. There is no descriptor if none has been sent.
void send_descriptor(int socket, int descriptor);
Fd receive_descriptor(int socket);
void set_socket_option(int socket, int level, int option, int value);
// Closing it then sends a reset, and drops what has not been sent.
void reset_on_close(int socket) noexcept;

// Binds, and listens too if `type` is SOCK_STREAM.
Fd listen_on(const SocketAddress& address, int type = SOCK_STREAM);
// The same for a server of HTTP, whose connections get keep-alive probes and no delay.
Fd listen_for_clients(const SocketAddress& address);
Task<Fd> accept_from(Pollable& listener);
// Connects a TCP socket, and turns Nagle's algorithm off. Throws `unreachable`.
Task<Fd> connect_to(Fd socket, SocketAddress address);

// Paths may be longer than sockaddr_un allows. Listening replaces an old socket.
Fd listen_unix(const Path& path);
// Empty if nothing listens there. Follows no link in the last component.
std::optional<Fd> connect_unix(const Path& path, int flags = SOCK_NONBLOCK);

}  // namespace airlock
