// `airlock port`.
#include <unistd.h>

#include "base/os/sockets.h"
#include "base/units.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"
#include "net/http/connection.h"

namespace airlock::cli {
namespace {

Task<> tunnel(Fd socket, const client::Client& client, const api::Target& target) {
  FdStream near_stream(std::move(socket));
  auto opened = co_await offload([&] { return client.tunnel(target); });
  http::Connection near(near_stream);
  http::Connection far(opened.connection);
  // Either side may cut a connection, and that is no news.
  if (co_await try_with_peer("forward a connection", near_stream.write(opened.unread)))
    co_await try_with_peer("forward a connection", http::splice(near, far));
}

Task<> serve_one(Fd socket, const client::Client& client, const api::Target& target) {
  if (const auto error = co_await attempt(tunnel(std::move(socket), client, target)))
    print_notice(error->what());
}

Task<> forward(Fd socket, const client::Client& client, const api::Target& target) {
  Pollable listener(std::move(socket));
  TaskGroup connections(co_await this_executor);
  for (;;) connections.spawn(serve_one(co_await accept_from(listener), client, target));
}

// Unless a port is requested, it is the guest's own number if that is free, and otherwise any.
Fd listen_locally(std::optional<uint16_t> requested, uint16_t guests) {
  try {
    return listen_on(SocketAddress::from("127.0.0.1", requested.value_or(guests)));
  } catch (const Error&) {
    if (requested) throw;
    return listen_on(SocketAddress::from("127.0.0.1", 0));
  }
}

}  // namespace

void port(const std::string& sandbox, const std::string& ports, const PortOptions& options) {
  const bool preview = options.url || options.make_public || options.make_private || options.ttl;
  const auto [first, second] = cut(ports, ':');
  const auto local = second ? parse_integer<uint16_t>(first) : std::nullopt;
  const uint16_t guests = parse_integer<uint16_t>(second.value_or(first)).value_or(0);
  if (guests == 0 || (second && !local))
    fail(Code::invalid_request, "{} is not a port: write it as 8000, or as LOCAL:8000", quote(ports));
  if (second && (preview || options.close))
    fail(Code::invalid_request, "a preview URL has no local port: give only the sandbox's port");

  const auto client = connect();
  // By id, since a name can pass to another sandbox.
  const std::string id = client.call(api::kGetSandbox(sandbox)).id;
  const std::string number = std::to_string(guests);
  if (options.close) {
    client.call(api::kClosePort(id, number));
  } else if (preview) {
    api::OpenPort body;
    if (options.make_public || options.make_private) body.public_ = options.make_public;
    if (options.ttl) body.token_ttl_ms = parse_duration(*options.ttl).count();
    const api::OpenedPort opened = client.call(api::kOpenPort(id, number), body);
    if (options.ttl && opened.public_)
      fail(Code::wrong_state, "port {} is public, so its URL would not expire: add --private", guests);
    print_line(opened.url);
  } else {
    Fd listener = listen_locally(local, guests);
    print_line(SocketAddress::local_of(listener.get()).str());
    print_notice(fmt::format(
        "forwarding connections from that address to port {} of {}; press Ctrl-C to stop", guests, id));
    run_loop(forward(std::move(listener), client, api::kTunnel(id, number)));
  }
}

int join_socket_to_port(const std::string& sandbox, const std::string& port) {
  const auto client = connect();
  run_loop(serve_one(Fd(STDIN_FILENO), client, api::kTunnel(sandbox, port)));
  return 0;
}

}  // namespace airlock::cli
