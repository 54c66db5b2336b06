#include "gateway/session.h"

#include <algorithm>

#include <netinet/in.h>
// After netinet/in.h, which it would otherwise clash with.
#include <linux/netfilter_ipv4.h>

#include "base/http_connection.h"
#include "gateway/peer.h"

namespace airlock::gateway {
namespace {

using Expect = http::Parser::Expect;
using http::Framing;

constexpr char kTlsHandshakeByte = 0x16;

struct Origin {
  Origin(Fd socket, policy::HostName name) : peer(std::move(socket)), host(std::move(name)) {}
  Peer peer;
  policy::HostName host;
  http::Connection http{peer};
};

// One request and its reply.
struct Exchange {
  http::Head head;
  wire::AuditRecord record;
  bool reuses_origin = false;
  bool request_sent = false;
  bool reply_begun = false;
  bool keep_alive = false;
  bool origin_is_spent = true;
};

int status_for(Code code) {
  switch (code) {
    case Code::forbidden:
      return 403;
    case Code::invalid_request:
      return 400;
    case Code::too_large:
      return 431;
    case Code::timeout:
      return 504;
    default:
      return 502;
  }
}

class Session {
 public:
  Session(Fd socket, Context& context) : context_(context), guest_(std::move(socket)) {}

  Task<> run() {
    if (const auto error = co_await attempt(open())) {
      wire::AuditRecord record = new_record(wire::AuditKind::connection);
      note_error(record, *error);
      co_return co_await context_.uplink.record(record);
    }
    while (co_await serve_request()) {
    }
  }

 private:
  Task<> open() {
    // Of where the guest meant to go, only the port counts. The address is for the audit log.
    sockaddr_in target{};
    socklen_t size = sizeof target;
    check(::getsockopt(guest_.io().fd(), SOL_IP, SO_ORIGINAL_DST, &target, &size), "read the destination");
    transport_.port = ntohs(target.sin_port);
    address_ = policy::Address::from_socket_address(reinterpret_cast<const sockaddr*>(&target)).value().str();

    // A client that waits for the server to speak first is not speaking HTTP, and should not be left hanging.
    const bool web_port = std::ranges::any_of(
        context_.policy.allow, [&](const auto& rule) { return rule.matches_port(transport_.port); });
    if (!co_await race(guest_.io().readable(), sleep_for(web_port ? 5min : 10s))) {
      fail(Code::forbidden, "the client sent nothing; only HTTP and HTTPS can leave the sandbox");
    }
    char first = 0;
    transport_.tls = ::recv(guest_.io().fd(), &first, 1, MSG_PEEK) == 1 && first == kTlsHandshakeByte;
    if (!transport_.tls) co_return;
    co_await with_timeout(60s, "the guest's TLS handshake",
                          guest_.handshake(context_.certificates.for_guest(address_)));
    transport_.server_name = guest_.server_name();
  }

  wire::AuditRecord new_record(wire::AuditKind kind) const {
    const std::string name = guest_.server_name();
    return {
        .kind = kind, .host = name.empty() ? address_ : name, .port = transport_.port, .tls = transport_.tls};
  }

  // Returns whether the connection goes on.
  Task<bool> serve_request() {
    std::optional<http::Head> head;
    auto error = co_await attempt(store_result(http_.read_head(Expect::request), head));
    if (error ? error->code() == Code::unreachable : !head) co_return false;

    const auto started = SteadyClock::now();
    Exchange exchange{.head = std::move(head).value_or(http::Head()),
                      .record = new_record(wire::AuditKind::request)};
    if (!error) error = co_await attempt(forward(exchange));
    if (error || exchange.origin_is_spent) origin_.reset();
    if (error) {
      note_error(exchange.record, *error);
      if (!exchange.reply_begun) exchange.record.status = status_for(error->code());
    }
    exchange.record.duration_ms = elapsed_since(started).count();
    co_await context_.uplink.record(exchange.record);

    // A reply that broke off at the origin breaks off here too. So does a kept-alive connection: clients
    // retry after that, and not after a 502.
    if (error && (exchange.reply_begun || (exchange.reuses_origin && error->code() == Code::unreachable)))
      co_return false;
    if (error) co_await explain(exchange);
    if (!exchange.keep_alive) co_await guest_.close();
    co_return exchange.keep_alive;
  }

  Task<> explain(Exchange& exchange) {
    const auto& record = exchange.record;
    const std::string verdict = record.verdict == wire::AuditVerdict::denied ? "denied" : "failed";
    const std::string body =
        fmt::format("airlock: request to {} {}: {}\n", printable(record.host), verdict, record.reason);
    // Many clients show only the status line.
    const std::string reason = fmt::format("Airlock {}: {}", verdict, record.reason);
    const http::Head reply{
        .status = record.status,
        .reason = reason.size() < 300 ? reason : "",
        .keep_alive = false,
        .headers = {{"Content-Type", "text/plain; charset=utf-8"}, {"X-Airlock-Verdict", verdict}},
        .framing = {Framing::sized, body.size()}};
    exchange.keep_alive = false;
    co_await http_.write_head(reply, exchange.head.method == "HEAD" ? "" : body);
  }

  void authorize(const policy::Request& request, Exchange& exchange) const {
    const policy::Verdict verdict = context_.policy.judge(request);
    if (!verdict.allowed) throw Error(Code::forbidden, verdict.reason);
    exchange.record.verdict = wire::AuditVerdict::allowed;
    exchange.record.rule = verdict.rule;
  }

  Task<> forward(Exchange& exchange) {
    exchange.record.method = exchange.head.method;
    exchange.record.path = cut(exchange.head.target, '?').before;
    const auto request = policy::Request::interpret(exchange.head, transport_);
    exchange.record.host = request.host.str();
    exchange.record.path = request.path.str();
    authorize(request, exchange);
    exchange.reuses_origin = origin_ && origin_->host == request.host && origin_->peer.is_idle();
    if (!exchange.reuses_origin) {
      co_await connect(request);
      authorize(request, exchange);
    }

    http::Head outgoing = policy::rebuild(request, exchange.head);
    exchange.record.secrets = policy::add_credentials(context_.credentials, request, outgoing);
    co_await origin_->http.write_head(outgoing);
    exchange.request_sent = http_.body_was_read();
    co_await http_.invite_body(exchange.head);
    // Both at once: an origin may answer before it has read the whole request.
    if (!co_await race(relay_reply(exchange), relay_body(exchange)))
      fail(Code::unreachable, "the guest hung up");
  }

  Task<> connect(const policy::Request& request) {
    origin_ =
        std::make_unique<Origin>(co_await context_.uplink.dial(request.host, request.port), request.host);
    if (!request.tls) co_return;
    co_await with_timeout(30s, "the origin's TLS handshake",
                          origin_->peer.handshake(context_.certificates.for_origin(request.host)));
  }

  // Ends only if the guest hangs up.
  Task<> relay_body(Exchange& exchange) {
    // If the origin stops reading, its reply will say why.
    bool accepted = true;
    for (auto piece = co_await http_.read_body(); accepted && !piece.empty();
         piece = co_await http_.read_body()) {
      exchange.record.bytes_sent += piece.size();
      accepted = !co_await attempt(origin_->http.write_body(piece));
    }
    exchange.request_sent = accepted && !co_await attempt(origin_->http.end_body());
    co_await wait_for_hangup(guest_.io());
    // It may only have half-closed, and be waiting for the reply.
    co_await sleep_for(10s);
  }

  Task<> relay_reply(Exchange& exchange) {
    http::Head reply = co_await origin_->http.read_reply(exchange.head, "the origin");
    const bool origin_keeps_alive = reply.keep_alive;
    policy::strip_response_headers(reply.headers);
    reply.framing = http::relayed_framing(exchange.head, reply);
    reply.keep_alive = exchange.head.keep_alive && http_.body_was_read();
    exchange.record.status = reply.status;
    exchange.reply_begun = true;
    co_await http_.write_head(reply);
    for (auto piece = co_await origin_->http.read_body(); !piece.empty();
         piece = co_await origin_->http.read_body()) {
      exchange.record.bytes_received += piece.size();
      co_await http_.write_body(piece);
    }
    co_await http_.end_body();
    exchange.keep_alive = reply.keep_alive;
    exchange.origin_is_spent =
        !origin_keeps_alive || !exchange.request_sent || origin_->http.has_unread_input();
  }

  Context& context_;
  Peer guest_;
  http::Connection http_{guest_};
  std::string address_;
  policy::Transport transport_;
  std::unique_ptr<Origin> origin_;
};

}  // namespace

Task<> serve_web(Fd socket, Context& context) {
  Session session(std::move(socket), context);
  // All that can be said about a failure is in the audit log by now.
  co_await attempt(session.run());
}

}  // namespace airlock::gateway
