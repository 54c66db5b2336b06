#include "outbound/proxy.h"

#include "base/os/sockets.h"
#include "net/http/connection.h"

namespace airlock::outbound {
namespace {

using http::Framing;

http::Head addressed(http::Head head, const wire::Proxy& proxy, const std::string& authority) {
  head.headers.remove_hop_headers();
  head.headers.set("Host", authority);
  if (!proxy.authorization.empty()) head.headers.add("Proxy-Authorization", proxy.authorization);
  return head;
}

// Ends only by an error: it is the reply that ends the relay.
Task<> pass_body(http::Connection& from, http::Connection& to) {
  bool accepted = true;
  for (auto piece = co_await from.read_body(); accepted && !piece.empty(); piece = co_await from.read_body())
    accepted = co_await try_with_peer("pass on a body to the proxy", to.write_body(piece));
  if (accepted) co_await try_with_peer("end a body for the proxy", to.end_body());
  co_await wait_forever();
}

Task<> pass_reply(http::Connection& from, http::Connection& to, const http::Head& request,
                  bool has_password) {
  http::Head reply = co_await from.read_reply(request, "the proxy");
  reply.headers.remove_hop_headers();
  reply.keep_alive = false;
  reply.framing = http::relayed_framing(request, reply);
  // A proxy's error page may quote the request, password and all.
  if (has_password && reply.status >= 400 && reply.framing.has_body()) reply.framing = {Framing::sized, 0};
  co_await to.write_head(reply);
  if (!reply.framing.has_body()) co_return;
  for (auto piece = co_await from.read_body(); !piece.empty(); piece = co_await from.read_body())
    co_await to.write_body(piece);
  co_await to.end_body(from.trailers());
}

Task<> relay(FdStream gateway, FdStream upstream, const wire::Proxy& proxy,
             const policy::Destination& destination) {
  http::Connection near(gateway);
  http::Connection far(upstream);
  auto request = co_await near.read_head(http::Parser::Expect::request);
  // The proxy would answer TRACE with the request itself.
  if (!request || !request->target.starts_with('/') || request->method == "CONNECT" ||
      equal_ignoring_case(request->method, "TRACE"))
    co_return;
  const std::string authority =
      destination.host_text() + (destination.port == 80 ? "" : fmt::format(":{}", destination.port));
  request->target = "http://" + authority + request->target;
  request->keep_alive = false;
  co_await far.write_head(addressed(*request, proxy, authority));
  // When the gateway lets go, as after a change of policy, what is still on its way must not arrive.
  reset_on_close(upstream.fd());
  co_await race(discard_result(race(pass_reply(far, near, *request, !proxy.authorization.empty()),
                                    pass_body(near, far))),
                wait_for_hangup(gateway.io()));
}

}  // namespace

Task<Fd> open_tunnel(Fd socket, const wire::Proxy& proxy, policy::Destination destination) {
  FdStream stream(duplicate(socket.get()));
  const std::string authority = fmt::format("{}:{}", destination.host_text(), destination.port);
  co_await stream.write(
      http::serialize(addressed({.method = "CONNECT", .target = authority}, proxy, authority)));
  // Byte by byte: what follows the head is the origin's, which may speak first.
  ReadBuffer input;
  while (!input.data().ends_with("\r\n\r\n")) {
    if (input.data().size() > http::kMaxHeadBytes || co_await stream.read_some(input.prepare(1)) == 0)
      fail(Code::unreachable, "the proxy gave no answer for {}", authority);
    input.commit(1);
  }
  int status = 0;
  try {
    status = http::Parser(http::Parser::Expect::response_to_head).parse_head(input).value().status;
  } catch (const Error& error) {
    fail(Code::unreachable, "bad reply from the proxy: {}", error.what());
  }
  if (status / 100 != 2) {
    fail(Code::unreachable, "the proxy answered {} for {}{}", status, authority,
         status == 407 ? ": it wants another user or password" : "");
  }
  co_return socket;
}

Task<> relay_request(Fd gateway, Fd socket, wire::Proxy proxy, policy::Destination destination) {
  // The gateway sees a failure as a connection that broke.
  co_await try_with_peer(
      "relay a request to the proxy",
      relay(FdStream(std::move(gateway)), FdStream(std::move(socket)), proxy, destination));
}

}  // namespace airlock::outbound
