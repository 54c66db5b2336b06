#include "net/maybe_tls_stream.h"

#include <atomic>

#include <openssl/err.h>
#include <sys/socket.h>

#include "base/os/sockets.h"
#include "net/x509.h"

namespace airlock {
namespace {

// In a gateway, a flow whose guest has stopped reading holds about four times this, and all flows together
// must stay well within its memory.
constexpr size_t kMaxReadBytes = 32768;
// While the process has no more streams than this, a read may fill its caller's buffer instead.
constexpr size_t kMostStreamsWithLargeReads = 256;

std::atomic<size_t> stream_count = 0;

}  // namespace

MaybeTlsStream::MaybeTlsStream(Fd socket) : socket_(std::move(socket)) { ++stream_count; }
MaybeTlsStream::~MaybeTlsStream() { --stream_count; }

// OpenSSL writes each record by itself. With MSG_MORE the kernel joins them into larger packets.
int MaybeTlsStream::send_record(BIO* bio, const char* bytes, int count) {
  const auto& self = *static_cast<const MaybeTlsStream*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  const ssize_t sent = ::send(self.socket_.fd(), bytes, count, self.has_more_to_write_ ? MSG_MORE : 0);
  if (sent < 0 && BIO_sock_should_retry(-1) == 1) BIO_set_retry_write(bio);
  return static_cast<int>(sent);
}

BIO* MaybeTlsStream::make_sender() {
  static const BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "joining sender");
    const auto control = [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    };
    require_tls(method != nullptr && BIO_meth_set_write(method, send_record) == 1 &&
                BIO_meth_set_ctrl(method, control) == 1);
    return method;
  }();
  BIO* sender = BIO_new(kMethod);
  require_tls(sender != nullptr);
  BIO_set_data(sender, this);
  BIO_set_init(sender, 1);
  return sender;
}

Task<> MaybeTlsStream::wait_or_fail(int result) {
  const int error = SSL_get_error(tls_.get(), result);
  if (error == SSL_ERROR_WANT_READ) return io().probably_readable();
  if (error == SSL_ERROR_WANT_WRITE) return io().writable();
  // This also empties the error queue, which all connections share.
  const std::string reason = openssl_error();
  if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
    fail(Code::unreachable, "its certificate was refused: {}", X509_verify_cert_error_string(verdict));
  }
  if (error == SSL_ERROR_SSL) fail(Code::unreachable, "TLS failed: {}", reason);
  fail(Code::unreachable, "the connection was lost");
}

Task<> MaybeTlsStream::handshake(Tls tls) {
  tls_ = std::move(tls);
  SSL_set_default_read_buffer_len(tls_.get(), kMaxReadBytes + SSL3_RT_MAX_ENCRYPTED_OVERHEAD);
  require_tls(SSL_set_rfd(tls_.get(), socket_.fd()) == 1);
  SSL_set0_wbio(tls_.get(), make_sender());
  for (;;) {
    ERR_clear_error();
    const int result = SSL_do_handshake(tls_.get());
    if (result == 1) co_return;
    co_await wait_or_fail(result);
  }
}

std::string MaybeTlsStream::server_name() const {
  const char* name = tls_ ? SSL_get_servername(tls_.get(), TLSEXT_NAMETYPE_host_name) : nullptr;
  return name != nullptr ? name : "";
}

bool MaybeTlsStream::speaks_http2() const {
  const unsigned char* name = nullptr;
  unsigned length = 0;
  if (tls_) SSL_get0_alpn_selected(tls_.get(), &name, &length);
  return std::string_view(reinterpret_cast<const char*>(name), length) == "h2";
}

bool MaybeTlsStream::has_ended_unannounced() const { return tls_ && BIO_eof(SSL_get_rbio(tls_.get())) == 1; }

void MaybeTlsStream::reset() {
  reset_on_close(socket_.fd());
  is_reset_ = true;
}

Task<size_t> MaybeTlsStream::read_some(std::span<char> buffer) {
  const size_t count = co_await (tls_ ? read_tls(buffer) : socket_.read_some(buffer));
  bytes_read_ += count;
  co_return count;
}

Task<size_t> MaybeTlsStream::read_tls(std::span<char> buffer) {
  if (lost_) fail(Code::unreachable, "the connection was lost");
  // An answer to what we have just written has seldom come yet, so a read would be wasted. The wait also ends
  // for bytes that are there already.
  if (std::exchange(has_just_written_, false) && SSL_has_pending(tls_.get()) == 0 &&
      SSL_get_shutdown(tls_.get()) == 0 && !has_ended_unannounced()) {
    co_await io().probably_readable();
  } else if (io().should_yield()) {
    co_await yield();
  }
  if (stream_count > kMostStreamsWithLargeReads)
    buffer = buffer.first(std::min(buffer.size(), kMaxReadBytes));
  for (;;) {
    size_t count = 0;
    if (SSL_read_ex(tls_.get(), buffer.data(), buffer.size(), &count) == 1)
      co_return read_more(buffer, count);
    if (SSL_get_error(tls_.get(), 0) == SSL_ERROR_ZERO_RETURN) co_return 0;
    co_await wait_or_fail(0);
  }
}

// OpenSSL gives one record at a time. It may have read more, and after a full record more is likely to have
// come. A failure is for the next read to throw.
size_t MaybeTlsStream::read_more(std::span<char> buffer, size_t total) {
  for (size_t count = total;
       total < buffer.size() && (count == SSL3_RT_MAX_PLAIN_LENGTH || SSL_has_pending(tls_.get()) == 1);
       total += count) {
    if (SSL_read_ex(tls_.get(), buffer.subspan(total).data(), buffer.size() - total, &count) == 1) continue;
    const int error = SSL_get_error(tls_.get(), 0);
    lost_ = error == SSL_ERROR_SSL || error == SSL_ERROR_SYSCALL;
    ERR_clear_error();
    break;
  }
  return total;
}

Task<> MaybeTlsStream::write(std::string_view bytes) {
  bytes_written_ += bytes.size();
  if (!tls_) co_return co_await socket_.write(bytes);
  if (io().should_yield()) co_await yield();
  while (!bytes.empty()) {
    size_t count = 0;
    has_more_to_write_ = bytes.size() > SSL3_RT_MAX_PLAIN_LENGTH;
    const int result = SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count);
    has_more_to_write_ = false;
    if (result != 1) co_await wait_or_fail(0);
    bytes.remove_prefix(count);
  }
  has_just_written_ = true;
}

bool MaybeTlsStream::is_idle() {
  char byte = 0;
  if (lost_) return false;
  const bool is_quiet = ::recv(socket_.fd(), &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN;
  if (!tls_) return is_quiet;
  if (is_quiet && SSL_has_pending(tls_.get()) == 0 && SSL_get_shutdown(tls_.get()) == 0) return true;
  // What has come may be TLS's own, such as a session ticket.
  const int result = SSL_peek(tls_.get(), &byte, 1);
  const bool idle = SSL_get_error(tls_.get(), result) == SSL_ERROR_WANT_READ;
  ERR_clear_error();
  return idle;
}

Task<> MaybeTlsStream::finish() {
  while (tls_ && SSL_shutdown(tls_.get()) < 0 && SSL_get_error(tls_.get(), -1) == SSL_ERROR_WANT_WRITE)
    co_await io().writable();
  ERR_clear_error();
  co_await socket_.finish();
}

Task<> MaybeTlsStream::close() {
  if (is_reset_) co_return;
  co_await finish();
  co_await close_gently(socket_);
}

}  // namespace airlock
