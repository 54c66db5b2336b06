#include "gateway/session.h"

#include "base/os/sockets.h"
#include "gateway/exchange.h"
#include "gateway/http/http2_leg.h"
#include "gateway/postgres.h"
#include "gateway/tunnel.h"

namespace airlock::gateway {
namespace {

using policy::Destination;
using policy::Protocol;

constexpr std::string_view kHttp2Preface = "PRI * HTTP/2.0";
constexpr size_t kMaxPeekBytes = 32768;
// A stream that the guest has reset no longer counts for HTTP/2, while its exchange may still be dialling.
constexpr size_t kMaxExchanges = 256;

// The Host of a request's head, or "" if it is something else. Empty if it needs more bytes.
std::optional<std::string> host_in_head(std::string_view bytes) {
  ReadBuffer input;
  input.commit(bytes.copy(input.prepare(bytes.size()).data(), bytes.size()));
  try {
    const auto head = http::Parser(http::Parser::Expect::request).parse_head(input);
    if (!head) return std::nullopt;
    return split_host_port(head->headers.get("Host").value_or("")).value_or(HostPort()).host;
  } catch (const Error&) {
    return "";
  }
}

class Session {
 public:
  Session(Fd socket, Context& context)
      : context_(context),
        guest_(std::make_shared<MaybeTlsStream>(std::move(socket))),
        record_(context.uplink, {.kind = AuditKind::connection}) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    record_->bytes_sent = guest_->bytes_read();
    record_->bytes_received = guest_->bytes_written();
  }

  Task<> run() { record_.conclude(co_await attempt(serve())); }

 private:
  const policy::Rulebook& rulebook() const { return context_.rulebook; }

  Task<> serve() {
    const sockaddr_in target = context_.destination_of(guest_->io().fd());
    const auto address =
        policy::Address::from_socket_address(reinterpret_cast<const sockaddr*>(&target)).value();
    record_->host = address.str();
    record_->port = ntohs(target.sin_port);
    likely_host_ = context_.recent_names.name_of(address).value_or(address.str());
    if (const auto tunnel = co_await find_tunnel(address, record_->port))
      co_return co_await (has_postgres_secret(context_.keyring, *tunnel)
                              ? serve_postgres(context_, *guest_, *tunnel, record_)
                              : serve_tunnel(context_, *guest_, *tunnel, record_));
    co_await serve_http();
  }

  // Empty if the connection is to be read as HTTP. Of where the guest meant to go, only the port then counts.
  Task<std::optional<Destination>> find_tunnel(policy::Address address, uint16_t port) {
    if (const auto name = rulebook().tunnelled_name_at(address, port))
      co_return Destination{.protocol = Protocol::tcp, .host = name, .port = port};
    std::optional<Destination> by_address =
        Destination{Protocol::tcp, {}, address, port, policy::special_kind(address).has_value()};
    const policy::Verdict verdict = rulebook().judge(*by_address);
    if (verdict.is_denied()) by_address.reset();
    const bool may_be_named = rulebook().has_named_rule({}, port);
    if (by_address && !may_be_named) co_return by_address;

    // A client that waits for the server to speak first is not speaking HTTP, and should not be left hanging.
    if (!co_await finishes_within(by_address ? 1s : may_be_named ? 5min : 5s, guest_->io().readable())) {
      if (!by_address) throw note_other_protocol("the client sent nothing");
      co_return by_address;
    }
    record_->tls = peek(1) == std::string(1, kTlsHandshakeByte);
    if (!by_address && !(record_->tls && rulebook().has_passthrough_rule())) co_return std::nullopt;
    // What has a rule by name is judged by name, also inside an allowed range.
    const auto name = co_await peek_name(by_address ? 1s : 60s);
    if (name && record_->tls && rulebook().passes_through(*name, port))
      co_return Destination{.protocol = Protocol::tls, .host = name, .port = port};
    co_return name&& rulebook().has_named_rule(name, port) ? std::nullopt : by_address;
  }

  // Records the connection as a tunnel that lacks its rule, and returns the refusal.
  Error note_other_protocol(std::string_view sign) {
    record_->protocol = name_of(Protocol::tcp);
    record_->host = likely_host_;
    if (likely_host_ == policy::kHostAlias)
      return {
          Code::forbidden,
          rulebook().judge({Protocol::tcp, policy::HostName::parse(likely_host_), {}, record_->port}).reason};
    return {Code::forbidden, fmt::format("{}, and no rule allows raw TCP; to allow it, use --allow {}{}:{}",
                                         sign, policy::Address::try_parse(likely_host_) ? "" : "tcp://",
                                         printable(likely_host_), record_->port)};
  }

  std::string peek(size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(std::max<ssize_t>(0, ::recv(guest_->io().fd(), bytes.data(), count, MSG_PEEK)));
    return bytes;
  }

  // Reads nothing, since a tunnel has to pass on these same bytes.
  Task<std::optional<policy::HostName>> peek_name(Duration timeout) {
    const auto started = SteadyClock::now();
    std::optional<std::string> name;
    for (size_t seen = 0; !name && seen < kMaxPeekBytes && elapsed_since(started) < timeout;) {
      // Unread input keeps the socket readable, so it has to be polled.
      if (seen > 0) co_await sleep_for(2ms + elapsed_since(started) / 2);
      const std::string bytes = peek(kMaxPeekBytes);
      if (bytes.empty()) break;
      if (std::exchange(seen, bytes.size()) < bytes.size())
        name = record_->tls ? context_.certificates.name_in_hello(bytes) : host_in_head(bytes);
    }
    try {
      co_return policy::HostName::parse(name.value_or(""));
    } catch (const Error&) {
      co_return std::nullopt;
    }
  }

  Task<> serve_http() {
    InboundConnection connection{.transport = {record_->tls, record_->port}, .record = *record_};
    if (record_->tls) {
      const auto error =
          co_await attempt(with_timeout(60s, "the guest's TLS handshake",
                                        guest_->handshake(context_.certificates.for_guest(record_->host))));
      connection.transport.server_name = guest_->server_name();
      if (!connection.transport.server_name.empty())
        likely_host_ = record_->host = connection.transport.server_name;
      if (error && contains(error->what(), "no application protocol"))
        throw note_other_protocol("the client's TLS handshake offers no HTTP protocol (ALPN)");
      if (error) throw Error(*error);
    }
    connection.http2 = record_->tls ? guest_->speaks_http2() : peek(kHttp2Preface.size()) == kHttp2Preface;
    record_->protocol = connection.http2 ? "h2" : "http/1.1";
    co_await (connection.http2 ? serve_http2(connection) : serve_http1(connection));
    if (record_->verdict != AuditVerdict::allowed)
      record_->reason = "no request on this connection was forwarded";
  }

  Task<> serve_http1(InboundConnection& connection) {
    Http1Leg leg(guest_);
    do {
      co_await context_.uplink.catch_up();
      std::optional<http::Head> head;
      const auto error = co_await attempt(store_result(leg.receive_request(), head));
      if (error ? error->code() == Code::unreachable : !head) co_return;
      if (error && connection.requests == 0 && error->what() == std::string_view(http::kNotHttp)) {
        const Error refusal = note_other_protocol(http::kNotHttp);
        co_await serve_exchange(context_, connection, leg, Error(Code::invalid_request, refusal.what()));
        co_await leg.hang_up();
        throw Error(refusal);
      }
      co_await (error ? serve_exchange(context_, connection, leg, *error)
                      : serve_exchange(context_, connection, leg, std::move(*head)));
    } while (leg.can_go_on());
    co_await leg.hang_up();
  }

  Task<> serve_http2(InboundConnection& connection) {
    const auto session =
        std::make_shared<Http2Session>(guest_, Http2Session::Role::server, context_.origins.budget());
    TaskGroup exchanges(co_await this_executor);
    co_await exchanges.run_with(
        discard_result(race(session->run(), accept_streams(session, connection, exchanges))));
  }

  Task<> accept_streams(std::shared_ptr<Http2Session> session, InboundConnection& connection,
                        TaskGroup& exchanges) {
    for (;;) {
      co_await context_.uplink.catch_up();
      co_await exchanges.drain(kMaxExchanges);
      exchanges.spawn(serve_stream(session, co_await session->accept(), connection));
    }
  }

  Task<> serve_stream(std::shared_ptr<Http2Session> session, Http2Session::StreamHandle stream,
                      InboundConnection& connection) {
    Http2Leg leg(std::move(session), connection.transport.tls, std::move(stream));
    std::variant<http::Head, Error> request;
    try {
      request = leg.request();
    } catch (const Error& error) {
      request = error;
    }
    co_await serve_exchange(context_, connection, leg, std::move(request));
  }

  Context& context_;
  std::shared_ptr<MaybeTlsStream> guest_;
  Recording record_;
  // For a refusal's advice, and never for a verdict.
  std::string likely_host_;
};

}  // namespace

Task<> serve_connection(Fd socket, Context& context) {
  Session session(std::move(socket), context);
  co_await session.run();
}

}  // namespace airlock::gateway
