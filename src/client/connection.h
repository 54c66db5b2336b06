// A connection to the daemon: its Unix socket, or one that libcurl has made, perhaps with TLS or a proxy.
#pragma once

#include <optional>
#include <span>

#include <openssl/types.h>

#include "base/async/stream.h"
#include "net/url.h"

namespace airlock {
class Curl;
}

namespace airlock::client {

// The daemon has gone away, as it does for a restart, and may be back. An error that it sent is never this.
class ConnectionLost : public Error {
 public:
  explicit ConnectionLost(const std::string& message) : Error(Code::unreachable, message) {}
};

// The authorities in a PEM file, or else the system's. Reading them is slow, so connections share the result.
std::shared_ptr<X509_STORE> load_authorities(const std::optional<Path>& file);

class Connection final : public Stream {
 public:
  explicit Connection(const Path& socket);
  // `trusted` is null for http.
  Connection(const Url& url, X509_STORE* trusted);

  // These two block. Returns false if the other side has stopped reading.
  bool send(std::string_view bytes);
  // Returns 0 once the other side has closed or reset the connection.
  size_t receive(std::span<char> buffer);
  // For poll().
  int socket() const { return socket_.fd(); }

  // The same on an event loop, for a tunnel.
  Task<size_t> read_some(std::span<char> buffer) override;
  Task<> write(std::string_view bytes) override;
  Task<> finish() override;

 private:
  // Both are empty if they would have to wait, and 0 if the connection has ended.
  std::optional<size_t> try_send(std::string_view bytes);
  std::optional<size_t> try_receive(std::span<char> buffer);

  std::shared_ptr<Curl> curl_;  // Null for a Unix socket.
  Pollable socket_;
};

}  // namespace airlock::client
