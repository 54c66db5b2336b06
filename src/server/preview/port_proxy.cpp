#include "server/preview/port_proxy.h"

namespace airlock::server {
namespace {

// It never returns, and fails if the client leaves.
Task<> pass_request_body(Exchange& exchange, http::Connection& guest) {
  // If the server stops reading, its reply will say why.
  for (auto piece = co_await exchange.read_body(); !piece.empty(); piece = co_await exchange.read_body())
    co_await try_with_peer("pass on a body to a port", guest.write_body(piece));
  co_await try_with_peer("end a body for a port", guest.end_body());
  co_await exchange.while_connected(wait_forever());
}

Task<> pass_reply(Exchange& exchange, http::Connection& guest, const http::Head& request, Event& answered) {
  http::Head reply = co_await guest.read_reply(request, "the sandbox's server");
  answered.set();
  reply.headers.remove_hop_headers();
  reply.framing = http::relayed_framing(request, reply);
  if (reply.status == 101) reply.upgrade = request.upgrade;
  co_await exchange.begin_relay(reply);
  if (reply.status == 101) co_return;
  // To an HTTP/1.0 client, a plain close would be the end of a reply that has broken off.
  ScopeExit abort([&] {
    if (reply.framing.kind == http::Framing::until_close) exchange.connection().socket.reset();
  });
  for (auto piece = co_await guest.read_body(); !piece.empty(); piece = co_await guest.read_body())
    co_await exchange.write(piece);
  co_await exchange.end_stream();
  abort.dismiss();
}

// After that only bytes count, so that a tab which has been left open does not keep a sandbox awake.
Task<> keep_awake_until(Event& answered, service::Sandbox& sandbox) {
  const auto activity = sandbox.keep_awake();
  co_await race(answered.wait(), sleep_for(5min));
}

}  // namespace

http::Head as_forwarded(const http::Head& original) {
  if (!original.target.starts_with('/')) fail(Code::invalid_request, "the request's target must be a path");
  http::Head request = original;
  if (http::upgrades_to(original, "websocket")) request.upgrade = "websocket";
  request.headers.remove_hop_headers();
  request.headers.remove("Expect");
  request.keep_alive = false;
  return request;
}

Task<> proxy_to_port(Exchange& exchange, service::Sandbox& sandbox, uint16_t port,
                     const http::Head& request) {
  const auto stream = co_await sandbox.connect(port);
  http::Connection guest(*stream);
  co_await guest.write_head(request);
  Event answered;
  co_await race(pass_reply(exchange, guest, request, answered),
                both(pass_request_body(exchange, guest), keep_awake_until(answered, sandbox)));
  if (exchange.status() == 101) co_await http::splice(exchange.connection().http, guest);
}

Task<> record_port_visit(Exchange& exchange, service::AuditLogs& audit, const std::string& sandbox,
                         uint16_t port) {
  exchange.call_record.expect(audit, {AuditKind::port, "visit", kFoldsRepeats});
  exchange.call_record.logs = {sandbox};
  exchange.call_record.detail = {{"port", port}};
  return exchange.record_call();
}

}  // namespace airlock::server
