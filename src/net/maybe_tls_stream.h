// A connection on the event loop, with or without TLS.
#pragma once

#include "base/async/stream.h"
#include "net/tls.h"

namespace airlock {

class MaybeTlsStream final : public Stream {
 public:
  explicit MaybeTlsStream(Fd socket);
  MaybeTlsStream(const MaybeTlsStream&) = delete;
  MaybeTlsStream& operator=(const MaybeTlsStream&) = delete;
  ~MaybeTlsStream() override;

  // From here on, all that is read and written goes through `tls`.
  Task<> handshake(Tls tls);
  // The name that a TLS client asked for, or empty.
  std::string server_name() const;
  // Whether the handshake agreed on it.
  bool speaks_http2() const;

  Task<size_t> read_some(std::span<char> buffer) override;
  Task<> write(std::string_view bytes) override;
  Task<> finish() override;

  // Whether it is still open, and has sent nothing that we have not read.
  bool is_idle();
  // Once a read has found the end: whether TCP ended without TLS having said so, as anyone on the way can
  // cause.
  bool has_ended_unannounced() const;
  // Ends the stream in good order. Without this, the other side sees it cut off.
  Task<> close();
  // Has the kernel drop what it has yet to send, and reset the connection, when this is destroyed. close()
  // then does nothing.
  void reset();
  uint64_t bytes_read() const { return bytes_read_; }
  uint64_t bytes_written() const { return bytes_written_; }
  bool uses_tls() const { return tls_ != nullptr; }
  Pollable& io() { return socket_.io(); }

 private:
  static int send_record(BIO* bio, const char* bytes, int count);
  BIO* make_sender();
  // Waits for what OpenSSL needs after a call that returned `result`, or throws its error.
  Task<> wait_or_fail(int result);
  Task<size_t> read_tls(std::span<char> buffer);
  // Returns how many bytes the buffer then has.
  size_t read_more(std::span<char> buffer, size_t total);

  FdStream socket_;
  Tls tls_{nullptr, SSL_free};
  bool lost_ = false;
  bool has_just_written_ = false;
  bool has_more_to_write_ = false;
  bool is_reset_ = false;
  uint64_t bytes_read_ = 0;
  uint64_t bytes_written_ = 0;
};

}  // namespace airlock
