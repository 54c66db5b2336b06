#include "server/cluster/forwarding.h"

#include "server/http/relay.h"
#include "service/cluster/peer_calls.h"

namespace airlock::server {
namespace {

http::Head request_for_peer(Exchange& exchange) {
  http::Head request = exchange.request();
  for (const char* protocol : {"websocket", "tcp"}) {
    if (http::upgrades_to(exchange.request(), protocol)) request.upgrade = protocol;
  }
  request.http_1_0 = false;
  request.keep_alive = true;
  request.headers.remove_hop_headers();
  request.headers.remove("Expect");
  remove_peer_headers(request.headers);
  request.headers.add(service::peer::kCallerHeader, exchange.caller.is_on_host()
                                                        ? service::peer::kOperatorCaller
                                                        : service::peer::kClientCaller);
  if (!request.headers.get("X-Forwarded-Proto"))
    request.headers.add("X-Forwarded-Proto", exchange.connection().socket.uses_tls() ? "https" : "http");
  if (!exchange.caller.name.empty()) request.headers.set("X-Request-Id", exchange.id());
  if (const auto& body = exchange.kept_body()) {
    if (request.framing.kind != http::Framing::none) request.framing = {http::Framing::sized, body->size()};
  } else {
    // A long body is not read until the host has accepted the request, so that another can still be given it.
    request.headers.add("Expect", "100-continue");
  }
  return request;
}

class Forwarding {
 public:
  Forwarding(Exchange& exchange, service::PeerConnection& peer, const HostStatus& host)
      : exchange_(exchange),
        peer_(peer.http),
        host_("the host " + host.name),
        request_(request_for_peer(exchange)) {}

  Task<> run() {
    if (exchange_.kept_body()) {
      co_await peer_.write_head(request_, *exchange_.kept_body());
      co_await exchange_.while_connected(pass_final_reply());
    } else {
      co_await peer_.write_head(request_);
      http::Head reply = co_await peer_.read_any_reply(request_, host_);
      co_await (http::is_interim(reply)
                    ? discard_result(race(pass_final_reply(), pass_request_body(exchange_, peer_)))
                    : pass_reply(std::move(reply)));
    }
    if (exchange_.status() == 101) co_await http::splice(exchange_.connection().http, peer_);
  }

  std::optional<Error> refusal;
  bool is_reusable = false;
  bool holds_sandbox = false;

 private:
  Task<> pass_final_reply() { co_await pass_reply(co_await peer_.read_reply(request_, host_)); }

  Task<> pass_reply(http::Head reply) {
    const bool stays_open = reply.keep_alive && reply.status != 101;
    if (const auto code = reply.headers.get(kPeerErrorHeader);
        code && exchange_.will_be_retried(service::error_in_reply(*code, ""))) {
      refusal = service::error_in_reply(*code, co_await peer_.read_whole_body(kMiB));
      is_reusable = stays_open;
      co_return;
    }
    // Only the sandbox's host can check a visitor's token.
    if (const auto share = reply.headers.get(kPeerShareHeader); share && exchange_.caller.name.empty())
      exchange_.connection().slot.value().move_to(std::string(*share), {});
    holds_sandbox = reply.headers.get(kPeerHoldsHeader).has_value();
    remove_peer_headers(reply.headers);
    const auto error = co_await attempt(relay_reply(exchange_, peer_, std::move(reply), request_.upgrade));
    // As Exchange::reply_error() ends a stream that has failed.
    if (error && peer_.chunk_extension().starts_with(";error=") && !exchange_.request().http_1_0)
      co_await exchange_.connection().socket.write(fmt::format("1{}\r\n", peer_.chunk_extension()));
    if (error) throw Error(*error);
    is_reusable = stays_open;
  }

  Exchange& exchange_;
  http::Connection& peer_;
  std::string host_;
  http::Head request_;
};

}  // namespace

Task<std::optional<Error>> forward_to_host(Exchange& exchange, service::Membership& membership,
                                           HostStatus host) {
  std::unique_ptr<service::PeerConnection> peer;
  if (auto error = co_await attempt(store_result(membership.peers().connect(host), peer))) co_return error;
  Forwarding forwarding(exchange, *peer, host);
  if (const auto error =
          co_await attempt(discard_result(race(forwarding.run(), membership.fail_when_lost(host.id))))) {
    if (error->code() != Code::unreachable) throw Error(*error);
    fail(Code::unavailable, "the call was passed to the host {}, and may have been carried out there: {}",
         host.name, error->what());
  }
  if (forwarding.holds_sandbox) {
    exchange.connection().holds_elsewhere.push_back(std::move(peer));
  } else if (forwarding.is_reusable) {
    membership.peers().keep_for_later(host, std::move(peer));
  }
  co_return forwarding.refusal;
}

}  // namespace airlock::server
