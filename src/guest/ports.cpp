#include "guest/ports.h"

#include "base/os/sockets.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

using wire::FrameType;

Task<Fd> connect_within(uint16_t port) {
  for (const std::string_view host :
       std::initializer_list<std::string_view>{"127.0.0.1", "::1", wire::kEgressLink.guest_address}) {
    const auto address = SocketAddress::from(host, port);
    Fd socket;
    if (!co_await attempt(
            store_result(connect_to(make_socket(address.family(), SOCK_STREAM), address), socket)))
      co_return socket;
  }
  fail(Code::port_closed, "nothing in the sandbox listens on port {}", port);
}

Task<> to_server(wire::Channel& channel, FdStream& server, Event& server_finished) {
  // A server that stops reading may still have something to say.
  for (auto frame = co_await channel.next(); frame.type != FrameType::end; frame = co_await channel.next())
    co_await try_with_peer("write to a port", server.write(frame.payload));
  co_await server.finish();
  if (!co_await race(server_finished.wait(), wait_for_hangup(channel.io())))
    fail(Code::unreachable, "the caller has gone");
}

Task<> from_server(FdStream& server, wire::Channel& channel, Event& server_finished) {
  std::string buffer(65536, '\0');
  while (const size_t count = co_await server.read_some(buffer))
    co_await channel.send_frame(FrameType::data, std::string_view(buffer).substr(0, count));
  co_await channel.send_frame(FrameType::end, {});
  server_finished.set();
}

}  // namespace

Task<> forward_port(wire::Channel& channel, uint16_t port) {
  FdStream server(co_await connect_within(port));
  co_await channel.send(wire::Done{});
  Event server_finished;
  co_await both(to_server(channel, server, server_finished), from_server(server, channel, server_finished));
}

}  // namespace airlock::guest
