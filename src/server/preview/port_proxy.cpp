#include "server/preview/port_proxy.h"

#include "server/http/relay.h"

namespace airlock::server {
namespace {

Task<> pass_reply(Exchange& exchange, http::Connection& guest, const http::Head& request, Event& answered) {
  http::Head reply = co_await guest.read_reply(request, "the sandbox's server");
  answered.set();
  co_await relay_reply(exchange, guest, std::move(reply), request.upgrade);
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
  remove_peer_headers(request.headers);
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
