#include "server/http/relay.h"

namespace airlock::server {

Task<> pass_request_body(Exchange& exchange, http::Connection& server) {
  // If the server stops reading, its reply will say why.
  for (auto piece = co_await exchange.read_body(); !piece.empty(); piece = co_await exchange.read_body())
    co_await try_with_peer("pass on a request's body", server.write_body(piece));
  co_await try_with_peer("end a request's body", server.end_body());
  co_await exchange.while_connected(wait_forever());
}

Task<> relay_reply(Exchange& exchange, http::Connection& server, http::Head reply, std::string upgrade) {
  reply.headers.remove_hop_headers();
  reply.framing = http::relayed_framing(exchange.request(), reply);
  if (reply.status == 101) reply.upgrade = std::move(upgrade);
  co_await exchange.begin_relay(reply);
  if (reply.status == 101) co_return;
  // To an HTTP/1.0 client, a plain close would be the end of a reply that has broken off.
  ScopeExit abort([&] {
    if (reply.framing.kind == http::Framing::until_close) exchange.connection().socket.reset();
  });
  for (auto piece = co_await server.read_body(); !piece.empty(); piece = co_await server.read_body())
    co_await exchange.write(piece);
  co_await exchange.end_stream();
  abort.dismiss();
}

}  // namespace airlock::server
