#include "client/client.h"

#include <algorithm>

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
  const std::string text(trim(url));
  const auto parts = Url::parse(contains(text, "://") ? text : "http://" + text);
  if (!parts || !parts->is_web() || !parts->is_origin() || parts->has_login) {
    fail(Code::invalid_request, "{} is not a daemon's URL: write it as https://HOST:PORT, or with http",
         quote(url));
  }
  Client client;
  client.url_ = *parts;
  client.url_.port = parts->port.value_or(parts->scheme == "https" ? 443 : 80);
  if (parts->scheme == "https") client.authorities_ = load_authorities(authorities);
  if (key) client.headers_.add("Authorization", fmt::format("Bearer {}", trim(*key)));
  return client;
}

Client Client::with_header(std::string_view name, const std::optional<std::string>& value) const {
  Client client = *this;
  if (value) client.headers_.set(name, *value);
  return client;
}

Connection Client::connect() const {
  Connection connection = is_local() ? Connection(socket_) : Connection(url_, authorities_.get());
  *has_connected_ = true;
  return connection;
}

http::Head Client::head_for(const api::Target& target, http::Framing framing) const {
  http::Head head{
      .method = std::string(target.method), .target = target.text, .headers = headers_, .framing = framing};
  head.headers.add("Host", is_local() ? "localhost" : url_.host_and_port());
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
