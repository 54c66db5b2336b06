#include "client/connection.h"

#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/text.h"
#include "net/x509.h"

namespace airlock::client {

TlsContext make_client_context(const std::optional<Path>& authorities) {
  TlsContext context = make_tls_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (!authorities) require_tls(SSL_CTX_set_default_verify_paths(context.get()) == 1);
  if (authorities && SSL_CTX_load_verify_file(context.get(), authorities->c_str()) != 1)
    fail(Code::invalid_request, "cannot read certificates from {}: {}", authorities->native(),
         openssl_error());
  return context;
}

void Connection::start_tls(SSL_CTX* context, const std::string& host) {
  tls = make_tls(context);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls.get()), host.c_str()) == 1;
  require_tls(is_address || (SSL_set1_host(tls.get(), host.c_str()) == 1 &&
                             SSL_set_tlsext_host_name(tls.get(), host.c_str()) == 1));
  require_tls(SSL_set_fd(tls.get(), socket.get()) == 1);
  if (SSL_connect(tls.get()) == 1) return;
  if (const long verdict = SSL_get_verify_result(tls.get()); verdict != X509_V_OK) {
    fail(Code::unreachable,
         "the certificate of {} was refused: {}; AIRLOCK_CA can name a file of authorities to trust",
         quote(host), X509_verify_cert_error_string(verdict));
  }
  throw ConnectionLost(fmt::format("TLS with {} failed: {}; if its daemon has no certificate, use http://",
                                   quote(host), openssl_error()));
}

bool Connection::send(std::string_view bytes) {
  while (!bytes.empty()) {
    size_t count = 0;
    if (tls) {
      if (SSL_write_ex(tls.get(), std::to_address(bytes.begin()), bytes.size(), &count) != 1 &&
          SSL_get_error(tls.get(), 0) != SSL_ERROR_WANT_WRITE)
        return false;
    } else if (const ssize_t sent =
                   ::send(socket.get(), std::to_address(bytes.begin()), bytes.size(), MSG_NOSIGNAL);
               sent >= 0) {
      count = sent;
    } else if (errno != EINTR) {
      return false;
    }
    bytes.remove_prefix(count);
  }
  return true;
}

size_t Connection::receive(std::span<char> buffer) {
  if (tls) {
    size_t count = 0;
    // It wants more only after a signal.
    while (SSL_read_ex(tls.get(), buffer.data(), buffer.size(), &count) != 1 &&
           SSL_get_error(tls.get(), 0) == SSL_ERROR_WANT_READ) {
    }
    return count;
  }
  try {
    return read_some(socket.get(), buffer);
  } catch (const Error& error) {
    const int cause = error.system_error();
    if (cause != ECONNRESET && cause != ETIMEDOUT && cause != EHOSTUNREACH) throw;
    return 0;
  }
}

}  // namespace airlock::client
