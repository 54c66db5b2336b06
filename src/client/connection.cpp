#include "client/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/os/sockets.h"
#include "net/curl.h"
#include "net/tls.h"
#include "net/x509.h"

namespace airlock::client {
namespace {

Fd connect_to_socket(const Path& path) {
  auto socket = connect_unix(path, 0);
  if (!socket) throw ConnectionLost("no daemon is listening on " + path.native());
  return std::move(*socket);
}

// To a proxy, such a name would mean its own machine.
bool is_this_machine(const std::string& host) {
  return is_one_of(host, {"localhost", "localhost.", "::1", "::", "0.0.0.0"}) ||
         host.ends_with(".localhost") ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

CURLcode use_authorities(CURL*, SSL_CTX* context, X509_STORE* trusted) {
  SSL_CTX_set1_cert_store(context, trusted);
  return CURLE_OK;
}

// libcurl only makes the connection. Its own HTTP would hide the reason that ends a broken stream, and cannot
// hand over a tunnel.
std::shared_ptr<Curl> connect_to_url(const Url& url, X509_STORE* trusted) {
  auto curl = std::make_shared<Curl>(url.scheme + "://" + url.host_and_port());
  curl->set(CURLOPT_CONNECT_ONLY, 1L);
  curl->set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  curl->set(CURLOPT_HTTPPROXYTUNNEL, 1L);
  // Without TLS, a proxy would read the API key.
  if (trusted == nullptr || is_this_machine(to_lower(url.host))) curl->set(CURLOPT_PROXY, "");
  // So that a quiet stream notices a daemon whose machine has vanished.
  curl->set(CURLOPT_TCP_KEEPALIVE, 1L);
  curl->set(CURLOPT_TCP_KEEPIDLE, 20L);
  curl->set(CURLOPT_TCP_KEEPINTVL, 4L);
  curl->set(CURLOPT_CAINFO, nullptr);
  curl->set(CURLOPT_CAPATH, nullptr);
  curl->set(CURLOPT_SSL_CTX_FUNCTION, use_authorities);
  curl->set(CURLOPT_SSL_CTX_DATA, trusted);
  const CURLcode code = curl_easy_perform(curl->get());
  if (code == CURLE_OK) return curl;
  const std::string cause = curl->describe(code);
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    fail(Code::unreachable,
         "the certificate of {} was refused: {}; AIRLOCK_CA can name a file of authorities to trust",
         quote(url.host), cause);
  }
  if (code == CURLE_SSL_CONNECT_ERROR) {
    throw ConnectionLost(fmt::format("TLS with {} failed: {}; if its daemon has no certificate, use http://",
                                     quote(url.host), cause));
  }
  throw ConnectionLost(fmt::format("cannot reach the daemon at {}: {}", url.host_and_port(), cause));
}

Fd socket_of(const Curl& curl) {
  curl_socket_t socket = CURL_SOCKET_BAD;
  curl_easy_getinfo(curl.get(), CURLINFO_ACTIVESOCKET, &socket);
  if (socket == CURL_SOCKET_BAD) throw ConnectionLost("the daemon closed the connection without a reply");
  return duplicate(socket);
}

std::optional<size_t> count_of(ssize_t result) {
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  return std::max<ssize_t>(result, 0);
}

void block_until(int socket, short event) {
  pollfd watched{.fd = socket, .events = event};
  ::poll(&watched, 1, -1);
}

}  // namespace

std::shared_ptr<X509_STORE> load_authorities(const std::optional<Path>& file) {
  std::shared_ptr<X509_STORE> store(X509_STORE_new(), X509_STORE_free);
  require_tls(store && (file || X509_STORE_set_default_paths(store.get()) == 1));
  if (file && X509_STORE_load_file(store.get(), file->c_str()) != 1)
    fail(Code::invalid_request, "cannot read certificates from {}: {}", file->native(), openssl_error());
  return store;
}

Connection::Connection(const Path& socket) : socket_(connect_to_socket(socket)) {}

Connection::Connection(const Url& url, X509_STORE* trusted)
    : curl_(connect_to_url(url, trusted)), socket_(socket_of(*curl_)) {}

std::optional<size_t> Connection::try_send(std::string_view bytes) {
  const char* start = std::to_address(bytes.begin());
  if (!curl_) return count_of(::send(socket(), start, bytes.size(), MSG_NOSIGNAL));
  size_t count = 0;
  if (curl_easy_send(curl_->get(), start, bytes.size(), &count) == CURLE_AGAIN) return std::nullopt;
  return count;
}

std::optional<size_t> Connection::try_receive(std::span<char> buffer) {
  if (!curl_) return count_of(::recv(socket(), buffer.data(), buffer.size(), 0));
  size_t count = 0;
  if (curl_easy_recv(curl_->get(), buffer.data(), buffer.size(), &count) == CURLE_AGAIN) return std::nullopt;
  return count;
}

bool Connection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = try_send(bytes);
    if (count == 0) return false;
    if (!count) block_until(socket(), POLLOUT);
    bytes.remove_prefix(count.value_or(0));
  }
  return true;
}

size_t Connection::receive(std::span<char> buffer) {
  for (;; block_until(socket(), POLLIN)) {
    if (const auto count = try_receive(buffer)) return *count;
  }
}

Task<size_t> Connection::read_some(std::span<char> buffer) {
  if (socket_.should_yield()) co_await yield();
  for (;;) {
    if (const auto count = try_receive(buffer)) co_return *count;
    co_await socket_.readable();
  }
}

Task<> Connection::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = try_send(bytes);
    if (count == 0) throw ConnectionLost("the daemon has closed the connection");
    if (!count) co_await socket_.writable();
    bytes.remove_prefix(count.value_or(0));
  }
}

Task<> Connection::finish() {
  // libcurl cannot end one direction of TLS, and the daemon takes the end of TCP for that.
  ::shutdown(socket(), SHUT_WR);
  co_return;
}

}  // namespace airlock::client
