// A connection to the guest or to an origin, with or without TLS.
#pragma once

#include "base/stream.h"
#include "gateway/certificates.h"

namespace airlock::gateway {

class Peer final : public Stream {
 public:
  explicit Peer(Fd socket) : socket_(std::move(socket)) {}

  // From here on, all that is read and written goes through `tls`.
  Task<> handshake(Tls tls);
  // The name that a TLS client asked for, or empty.
  std::string server_name() const;

  Task<size_t> read_some(std::span<char> buffer) override;
  Task<> write(std::string_view bytes) override;
  Task<> finish() override;

  // Whether it is still open, and has sent nothing that we have not read.
  bool is_idle();
  // Ends the stream in good order. Without this, the other side sees it cut off.
  Task<> close();
  Pollable& io() { return socket_.io(); }

 private:
  // Waits for what OpenSSL needs after a call that returned `result`, or throws its error.
  Task<> wait_or_fail(int result);

  FdStream socket_;
  Tls tls_{nullptr, SSL_free};
};

}  // namespace airlock::gateway
