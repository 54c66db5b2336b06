#include "service/cluster/peers.h"

#include <netinet/tcp.h>

#include "base/os/sockets.h"
#include "service/cluster/peer_calls.h"
#include "service/egress/authority.h"

namespace airlock::service {
namespace {

constexpr Duration kConnectTimeout = 3s;
// Well under the time after which a server closes an idle connection.
constexpr Duration kLongestIdle = 1min;
constexpr size_t kMostIdleForHost = 32;

Task<> exchange_with(PeerConnection& connection, const http::Head& request, std::string_view body,
                     http::Head& reply, std::string& text) {
  co_await connection.http.write_head(request, body);
  reply = co_await connection.http.read_reply(request, "it");
  text = co_await connection.http.read_whole_body(64 * kMiB);
}

}  // namespace

Peers::Peers(const Identity& authority, const std::string& own_id)
    : context_(make_tls_context(TLS_method())) {
  const PrivateKey key = PrivateKey::generate();
  const auto certificate =
      Certificate::issue(Certificate::Role::peer, own_id, key, &authority, kAuthorityLifetime);
  require_tls(SSL_CTX_use_certificate(context_.get(), certificate.get()) == 1 &&
              SSL_CTX_use_PrivateKey(context_.get(), key.get()) == 1 &&
              X509_STORE_add_cert(SSL_CTX_get_cert_store(context_.get()), authority.certificate.get()) == 1 &&
              SSL_CTX_set_min_proto_version(context_.get(), TLS1_3_VERSION) == 1);
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
}

Tls Peers::accepting() const {
  Tls tls = make_tls(context_.get());
  SSL_set_accept_state(tls.get());
  return tls;
}

Task<std::unique_ptr<PeerConnection>> Peers::dial(const HostRecord& host) {
  const HostPort parts = split_host_port(host.address).value();
  const auto address = SocketAddress::from(parts.host, parts.port.value());
  Fd socket = make_socket(address.family(), SOCK_STREAM);
  // A host that has vanished must be noticed even if it still reaches the database.
  set_socket_option(socket.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, 30);
  set_socket_option(socket.get(), IPPROTO_TCP, TCP_KEEPINTVL, 5);
  auto connection = std::make_unique<PeerConnection>(co_await connect_to(std::move(socket), address));
  Tls tls = make_tls(context_.get());
  SSL_set_connect_state(tls.get());
  // Another host may have taken over the address.
  require_tls(SSL_set1_host(tls.get(), host.id.c_str()) == 1);
  co_await connection->socket.handshake(std::move(tls));
  co_return connection;
}

Task<std::unique_ptr<PeerConnection>> Peers::connect(HostRecord host) {
  std::unique_ptr<PeerConnection> connection;
  for (auto& idle = idle_[host.id]; !idle.empty();) {
    connection = std::move(idle.back());
    idle.pop_back();
    if (elapsed_since(connection->idle_since) < kLongestIdle && connection->socket.is_idle())
      co_return connection;
  }
  if (const auto error = co_await attempt(
          store_result(with_timeout(kConnectTimeout, "a connection", dial(host)), connection)))
    fail(Code::not_ready, "the host {} cannot be reached: {}", host.name, error->what());
  co_return connection;
}

void Peers::keep_for_later(const HostRecord& host, std::unique_ptr<PeerConnection> connection) {
  connection->idle_since = SteadyClock::now();
  if (auto& idle = idle_[host.id]; idle.size() < kMostIdleForHost) idle.push_back(std::move(connection));
}

void Peers::close_old_connections() {
  for (auto& [id, idle] : idle_)
    std::erase_if(
        idle, [](const auto& connection) { return elapsed_since(connection->idle_since) >= kLongestIdle; });
  std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
}

Task<std::string> Peers::post(HostRecord host, std::string_view path, std::string body) {
  auto connection = co_await connect(host);
  const http::Head request{
      .method = "POST",
      .target = std::string(path),
      .headers = {{"Host", host.id}, {std::string(peer::kCallerHeader), std::string(peer::kHostCaller)}},
      .framing = {http::Framing::sized, body.size()}};
  http::Head reply;
  std::string text;
  if (const auto error = co_await attempt(exchange_with(*connection, request, body, reply, text)))
    fail(Code::unavailable, "the host {} did not answer: {}", host.name, error->what());
  if (reply.keep_alive) keep_for_later(host, std::move(connection));
  if (reply.status != 200) throw error_in_reply(decode<api::ErrorBody>(text).code.str(), text);
  co_return text;
}

Error error_in_reply(std::string_view code, std::string_view body) {
  Code known = Code::internal;
  boost::describe::enum_from_string(std::string(code).c_str(), known);
  // The reply of a streaming call of E2B's is no JSON.
  const json::value fields = body.starts_with('{') ? parse_json(body) : json::object();
  const json::value* message = fields.get_object().if_contains("message");
  return {known, message != nullptr && message->is_string() ? std::string(message->get_string())
                                                            : std::string(code)};
}

}  // namespace airlock::service
