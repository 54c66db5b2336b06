// Connections to the other hosts of a cluster, over TLS in which both sides show a certificate of the
// cluster's own authority. This is for the event loop.
#pragma once

#include "model/host.h"
#include "net/http/connection.h"
#include "net/maybe_tls_stream.h"
#include "net/x509.h"

namespace airlock::service {

struct PeerConnection {
  explicit PeerConnection(Fd fd) : socket(std::move(fd)) {}

  MaybeTlsStream socket;
  http::Connection http{socket};
  SteadyClock::time_point idle_since;
};

class Peers {
 public:
  Peers(const Identity& authority, const std::string& own_id);

  // For a connection that another host has made.
  Tls accepting() const;

  // Throws not_ready, and then nothing has been sent.
  Task<std::unique_ptr<PeerConnection>> connect(HostRecord host);
  // For one whose last reply has been read to its end.
  void keep_for_later(const HostRecord& host, std::unique_ptr<PeerConnection> connection);
  void close_old_connections();

  // Takes a call of peer_calls.h. Throws what connect() does, `unavailable` if the connection breaks, or the
  // host's own error.
  template <class Call, class Reply = typename Call::Reply>
  Task<Reply> call(HostRecord host, Call request) {
    co_return decode<Reply>(co_await post(std::move(host), Call::kPath, encode(request)));
  }

 private:
  Task<std::unique_ptr<PeerConnection>> dial(const HostRecord& host);
  Task<std::string> post(HostRecord host, std::string_view path, std::string body);

  TlsContext context_;
  std::map<std::string, std::vector<std::unique_ptr<PeerConnection>>> idle_;  // By host, oldest first.
};

// The error that the JSON of a failed reply describes.
Error error_in_reply(std::string_view code, std::string_view body);

}  // namespace airlock::service
