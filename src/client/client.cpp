#include "client/client.h"

#include <algorithm>

#include <netdb.h>
#include <netinet/tcp.h>

#include "base/os/sockets.h"

namespace airlock::client {
namespace {

// The daemon may refuse a request before it has read it all. Its reply then says more than the failed write
// does.
struct DaemonStoppedReading : std::exception {};

void send_bytes(Connection& connection, std::string_view bytes) {
  if (!connection.send(bytes)) throw DaemonStoppedReading();
}

Response send_then_read(Connection connection, const std::function<void(Connection&)>& send) {
  try {
    send(connection);
  } catch (const DaemonStoppedReading&) {
    const Response refusal(std::move(connection));
    throw ConnectionLost("the daemon stopped reading the request");
  }
  return Response(std::move(connection));
}

}  // namespace

Client Client::for_socket(Path socket) {
  Client client;
  client.socket_ = std::move(socket);
  return client;
}

Client Client::for_url(std::string_view url, std::optional<std::string> key,
                       const std::optional<Path>& authorities) {
  std::string_view rest = trim(url);
  const bool tls = to_lower(rest).starts_with("https://");
  if (tls || to_lower(rest).starts_with("http://")) rest.remove_prefix(rest.find("://") + 3);
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const auto parts = split_host_port(rest);
  if (!parts || parts->host.empty() || rest.find('/') != std::string_view::npos) {
    fail(Code::invalid_request, "{} is not a daemon's URL: write it as https://HOST:PORT, or with http",
         quote(url));
  }
  Client client;
  client.host_ = parts->host;
  client.port_ = parts->port.value_or(tls ? 443 : 80);
  if (tls) client.tls_ = make_client_context(authorities);
  if (key) client.headers_.add("Authorization", fmt::format("Bearer {}", trim(*key)));
  return client;
}

Client Client::with_header(std::string_view name, const std::optional<std::string>& value) const {
  Client client = *this;
  if (value) client.headers_.set(name, *value);
  return client;
}

std::string Client::authority() const {
  return fmt::format("{}:{}", host_.find(':') != std::string::npos ? "[" + host_ + "]" : host_, port_);
}

Connection Client::connect() const {
  Connection connection{open_socket()};
  if (tls_) connection.start_tls(tls_.get(), host_);
  *has_connected_ = true;
  return connection;
}

Fd Client::open_socket() const {
  if (!socket_.empty()) {
    auto socket = connect_unix(socket_, 0);
    if (!socket) throw ConnectionLost("no daemon is listening on " + socket_.native());
    return std::move(*socket);
  }
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host_.c_str(), std::to_string(port_).c_str(), &hints, &first)) {
    throw ConnectionLost(fmt::format("cannot resolve {}: {}", quote(host_), ::gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  int error = 0;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    Fd socket = make_socket(entry->ai_family, SOCK_STREAM);
    set_socket_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    // So that a quiet stream notices a daemon whose machine has vanished.
    set_socket_option(socket.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
    set_socket_option(socket.get(), IPPROTO_TCP, TCP_KEEPIDLE, 20);
    set_socket_option(socket.get(), IPPROTO_TCP, TCP_KEEPINTVL, 4);
    if (::connect(socket.get(), entry->ai_addr, entry->ai_addrlen) == 0) return socket;
    error = errno;
  }
  throw ConnectionLost(fmt::format("cannot reach the daemon at {}:{}: {}", host_, port_,
                                   std::generic_category().message(error)));
}

http::Head Client::head_for(const api::Target& target, http::Framing framing) const {
  http::Head head{
      .method = std::string(target.method), .target = target.text, .headers = headers_, .framing = framing};
  head.headers.add("Host", host_.empty() ? "localhost" : authority());
  return head;
}

Response Client::send(const api::Target& target, const json::object& body) const {
  const std::string text = body.empty() ? "" : to_text(body);
  http::Head head = head_for(target, {http::Framing::sized, text.size()});
  if (!text.empty()) head.headers.add("Content-Type", "application/json");
  return send_then_read(
      connect(), [&](Connection& connection) { send_bytes(connection, http::serialize(head) + text); });
}

Response Client::upload(const api::Target& target,
                        const std::function<void(const ByteSink&)>& produce) const {
  return send_then_read(connect(), [&](Connection& connection) {
    send_bytes(connection, http::serialize(head_for(target, {http::Framing::chunked})));
    produce([&](std::string_view bytes) { send_bytes(connection, http::encode_chunk(bytes)); });
    send_bytes(connection, http::kLastChunk);
  });
}

Response::Remainder Client::tunnel(const api::Target& target) const {
  http::Head head = head_for(target, {});
  head.upgrade = "tcp";
  return send_then_read(connect(),
                        [&](Connection& connection) { send_bytes(connection, http::serialize(head)); })
      .take_over();
}

json::array Client::list(const api::Target& target) const {
  json::array items;
  for_each(target, [&](const json::value& item) { items.push_back(item); });
  return items;
}

void Client::for_each(const api::Target& target, const std::function<void(const json::value&)>& take) const {
  for (json::object paging{{"limit", 1000}};;) {
    api::Target next = target;
    next.add_parameters(paging);
    const auto page = send(next, {}).read_as<api::List<json::value>>();
    std::ranges::for_each(page.items, take);
    if (!page.next) return;
    paging["after"] = *page.next;
  }
}

}  // namespace airlock::client
