#include "base/os/sockets.h"

#include <array>
#include <cstring>

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"

namespace airlock {
namespace {

sockaddr_un unix_address(const Path& short_path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  short_path.native().copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

}  // namespace

SocketAddress SocketAddress::from(std::string_view host, uint16_t port) {
  const std::string text(host);
  SocketAddress address;
  auto& v4 = reinterpret_cast<sockaddr_in&>(address.storage_);
  auto& v6 = reinterpret_cast<sockaddr_in6&>(address.storage_);
  if (::inet_pton(AF_INET, text.c_str(), &v4.sin_addr) == 1) {
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
  } else if (::inet_pton(AF_INET6, text.c_str(), &v6.sin6_addr) == 1) {
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(port);
  } else {
    fail(Code::invalid_request, "{} is not an IP address", quote(host));
  }
  return address;
}

SocketAddress SocketAddress::local_of(int socket) {
  SocketAddress address;
  socklen_t size = sizeof address.storage_;
  check(::getsockname(socket, reinterpret_cast<sockaddr*>(&address.storage_), &size), "name a socket");
  return address;
}

std::optional<SocketAddress> SocketAddress::peer_of(int socket) {
  SocketAddress address;
  socklen_t size = sizeof address.storage_;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&address.storage_), &size) != 0 ||
      address.family() == AF_UNIX)
    return std::nullopt;
  return address;
}

socklen_t SocketAddress::size() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

std::string SocketAddress::str() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (family() == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(storage_);
    return fmt::format("{}:{}", ::inet_ntop(AF_INET, &v4.sin_addr, text.data(), text.size()),
                       ntohs(v4.sin_port));
  }
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(storage_);
  return fmt::format("[{}]:{}", ::inet_ntop(AF_INET6, &v6.sin6_addr, text.data(), text.size()),
                     ntohs(v6.sin6_port));
}

std::optional<HostPort> split_host_port(std::string_view text) {
  Halves halves = cut(text, ':');
  if (text.starts_with('[')) {
    const auto [inside, rest] = cut(text.substr(1), ']');
    if (!rest || (!rest->empty() && !rest->starts_with(':'))) return std::nullopt;
    if (inside.find(':') == std::string_view::npos) return std::nullopt;
    halves = {inside, cut(*rest, ':').after};
  }
  HostPort result{.host = std::string(halves.before)};
  if (halves.after) {
    result.port = parse_integer<uint16_t>(*halves.after);
    if (!result.port) return std::nullopt;
  }
  return result;
}

Fd make_socket(int family, int type) {
  return Fd(check(::socket(family, type | SOCK_CLOEXEC, 0), "make a socket"));
}

std::pair<Fd, Fd> make_socket_pair() {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

void set_socket_option(int socket, int level, int option, int value) {
  check(::setsockopt(socket, level, option, &value, sizeof value), "set socket option {}", option);
}

void reset_on_close(int socket) noexcept {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  // It fails only for what is not a socket.
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

Fd listen_on(const SocketAddress& address, int type) {
  Fd socket = make_socket(address.family(), type);
  if (type == SOCK_STREAM) {
    set_socket_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    // Accepted sockets inherit this.
    set_socket_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  }
  const std::string name = address.str();
  check(::bind(socket.get(), address.get(), address.size()), "listen on {}", name);
  if (type == SOCK_STREAM) check(::listen(socket.get(), SOMAXCONN), "listen on {}", name);
  return socket;
}

namespace {

// One byte, with room for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

void send_descriptor(int socket, int descriptor) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  check(::sendmsg(socket, &message.header, MSG_DONTWAIT), "send a descriptor");
}

Fd receive_descriptor(int socket) {
  DescriptorMessage message;
  if (::recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) return {};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr) fail_system(EMFILE, "receive a descriptor");
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  return Fd(descriptor);
}

Fd listen_for_clients(const SocketAddress& address) {
  Fd listener = listen_on(address);
  // A client whose machine has vanished must not hold its sandbox for ever.
  set_socket_option(listener.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(listener.get(), IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_socket_option(listener.get(), IPPROTO_TCP, TCP_KEEPINTVL, 10);
  // A reply is often written in two small pieces, and the second must not wait for an acknowledgement.
  set_socket_option(listener.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  return listener;
}

Task<Fd> accept_from(Pollable& listener) {
  if (listener.should_yield()) co_await yield();
  for (;;) {
    Fd socket(::accept4(listener.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (socket) co_return socket;
    // Anything else is one connection's failure or a passing shortage, and must not end the server.
    co_await (errno == EAGAIN ? listener.readable() : sleep_for(10ms));
  }
}

Task<Fd> connect_to(Fd socket, SocketAddress address) {
  set_socket_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  Pollable connecting(duplicate(socket.get()));
  int error = ::connect(socket.get(), address.get(), address.size()) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    co_await connecting.writable();
    socklen_t size = sizeof error;
    check(::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size), "read a socket's error");
  }
  if (error != 0) {
    fail(Code::unreachable, "cannot connect to {}: {}", address.str(),
         std::generic_category().message(error));
  }
  co_return socket;
}

Fd listen_unix(const Path& path) {
  const Fd folder = open_file(path.parent_path(), O_PATH | O_DIRECTORY);
  const sockaddr_un address = unix_address(path_of(folder.get()) / path.filename());
  Fd socket = make_socket(AF_UNIX, SOCK_STREAM);
  // bind() gives the file the socket's mode, so it is never open to others.
  check(::fchmod(socket.get(), 0600), "set the mode of {}", path.native());
  ::unlink(path.c_str());
  check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind {}",
        path.native());
  check(::listen(socket.get(), SOMAXCONN), "listen on {}", path.native());
  return socket;
}

std::optional<Fd> connect_unix(const Path& path, int flags) {
  const Fd file(::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!file && errno == ENOENT) return std::nullopt;
  check(file.get(), "open {}", path.native());
  struct stat status{};
  check(::fstat(file.get(), &status), "examine {}", path.native());
  if (!S_ISSOCK(status.st_mode)) fail(Code::bad_peer, "{} is not a socket", path.native());

  const sockaddr_un address = unix_address(path_of(file.get()));
  Fd socket = make_socket(AF_UNIX, SOCK_STREAM | flags);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return socket;
  if (errno != ECONNREFUSED) check(-1, "connect to {}", path.native());
  return std::nullopt;
}

}  // namespace airlock
