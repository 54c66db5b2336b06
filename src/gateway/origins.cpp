#include "gateway/origins.h"

#include "gateway/http/http2_leg.h"

namespace airlock::gateway {
namespace {

constexpr Duration kIdleLimit = 50s;
// Past this many, one that falls idle is closed at once.
constexpr size_t kMaxKept = 256;

Task<> run_session(std::shared_ptr<Http2Session> session) { co_await session->run(); }

}  // namespace

struct Origins::Connection {
  policy::Destination destination;
  bool tls = false;
  std::shared_ptr<MaybeTlsStream> peer;
  std::shared_ptr<Http1Leg> http1;  // One of these two.
  std::shared_ptr<Http2Session> http2;
  size_t users = 0;
  SteadyClock::time_point last_used;
  bool suspect = false;  // It was silent through a whole exchange, and may be dead.

  bool is_open() const { return http2 ? http2->is_open() && !suspect : users > 0 || http1->is_reusable(); }
  // Nothing that is still on its way may arrive after this.
  void close() const {
    peer->reset();
    if (http2) http2->close();
  }
};

Origins::Lease::Lease(Origins& pool, std::shared_ptr<Connection> connection, bool reused)
    : pool_(pool), connection_(std::move(connection)), leg_(connection_->http1), reused_(reused) {
  if (!leg_) {
    leg_ = std::make_shared<Http2Leg>(connection_->http2, connection_->tls);
    heard_before_ = connection_->http2->bytes_heard();
  }
  ++connection_->users;
}

Origins::Lease::~Lease() {
  leg_.reset();
  if (connection_->http2 && connection_->http2->bytes_heard() == heard_before_) connection_->suspect = true;
  connection_->last_used = SteadyClock::now();
  // Whether an HTTP/1.1 origin has stayed silent is asked when the connection is next wanted.
  const bool usable = connection_->http2 ? connection_->is_open() : connection_->http1->can_go_on();
  if (--connection_->users > 0 || (usable && pool_.connections_.size() <= kMaxKept)) return;
  if (connection_->http2) connection_->close();
  pool_.connections_.remove(connection_);
}

const policy::Destination& Origins::Lease::destination() const { return connection_->destination; }

Task<> Origins::run() { return sessions_.run_with(sweep()); }

Task<> Origins::sweep() {
  for (;;) {
    co_await (connections_.empty() ? added_.wait() : sleep_for(10s));
    close_idle(kIdleLimit);
  }
}

void Origins::close_idle(Duration longer_than) {
  connections_.remove_if([&](const auto& connection) {
    const bool done = connection->users == 0 &&
                      (elapsed_since(connection->last_used) >= longer_than || !connection->is_open());
    if (done) connection->close();
    return done;
  });
}

Task<std::unique_ptr<Origins::Lease>> Origins::open(const policy::Request& request, ReuseOptions reuse,
                                                    Recording& record) {
  const bool http2 = reuse.http2 && !request.is_websocket();
  for (const auto& connection : connections_) {
    if (connection->destination.host != request.host || connection->destination.port != request.port ||
        connection->tls != request.tls || request.is_websocket() || reuse.stale_after == 0ms)
      continue;
    const bool fits = connection->http2 ? http2 && connection->http2->has_room()
                                        : (request.tls || !http2) && connection->users == 0 &&
                                              elapsed_since(connection->last_used) < reuse.stale_after;
    if (fits && connection->is_open()) co_return std::make_unique<Lease>(*this, connection, /*reused=*/true);
  }
  record.note_begun();
  const auto connection = co_await dial(request, http2);
  connections_.push_front(connection);
  added_.notify_all();
  co_return std::make_unique<Lease>(*this, connection, /*reused=*/false);
}

Task<std::shared_ptr<Origins::Connection>> Origins::dial(const policy::Request& request, bool http2) {
  const bool plain_http = !request.tls && !http2 && !request.is_websocket();
  auto [socket, destination] =
      co_await uplink_.dial({.destination = request.destination(), .plain_http = plain_http});
  const auto peer = std::make_shared<MaybeTlsStream>(std::move(socket));
  if (request.tls) {
    co_await with_timeout(30s, "the origin's TLS handshake",
                          peer->handshake(certificates_.for_origin(request.host, http2)));
  }
  const auto connection = std::make_shared<Connection>(Connection{destination, request.tls, peer});
  if (request.tls ? peer->speaks_http2() : http2) {
    connection->http2 = std::make_shared<Http2Session>(peer, Http2Session::Role::client, budget_);
    sessions_.spawn(run_session(connection->http2));
  } else {
    connection->http1 = std::make_shared<Http1Leg>(peer);
  }
  co_return connection;
}

}  // namespace airlock::gateway
