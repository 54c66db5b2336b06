// A blocking connection to the daemon, with or without TLS.
#pragma once

#include <optional>
#include <span>

#include "base/error.h"
#include "base/os/fd.h"
#include "net/tls.h"

namespace airlock::client {

// The daemon has gone away, as it does for a restart, and may be back. An error that it sent is never this.
class ConnectionLost : public Error {
 public:
  explicit ConnectionLost(const std::string& message) : Error(Code::unreachable, message) {}
};

struct Connection {
  // Throws `unreachable` unless the server proves that it is `host`.
  void start_tls(SSL_CTX* context, const std::string& host);
  // Returns false if the other side has stopped reading.
  bool send(std::string_view bytes);
  // Returns 0 once the other side has closed or reset it.
  size_t receive(std::span<char> buffer);

  Fd socket;
  Tls tls{nullptr, SSL_free};
};

// It trusts the authorities in a PEM file, or else the system's.
TlsContext make_client_context(const std::optional<Path>& authorities);

}  // namespace airlock::client
