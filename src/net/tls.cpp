#include "net/tls.h"

#include <openssl/x509v3.h>

#include "base/error.h"
#include "net/x509.h"

namespace airlock {

void require_tls(bool succeeded) {
  if (!succeeded) fail(Code::internal, "cannot set up TLS: {}", openssl_error());
}

TlsContext make_tls_context(const SSL_METHOD* method) {
  SSL_CTX* context = SSL_CTX_new(method);
  require_tls(context != nullptr);
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // Many peers close without saying so. HTTP's own framing shows whether a message was cut short, and
  // for one without any there is MaybeTlsStream::has_ended_unannounced().
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_read_ahead(context, 1);
  return {context, SSL_CTX_free};
}

Tls make_tls(SSL_CTX* context) {
  Tls tls(SSL_new(context), SSL_free);
  require_tls(tls != nullptr);
  return tls;
}

void connect_to_name(SSL* tls, const std::string& name) {
  require_tls(SSL_set_tlsext_host_name(tls, name.c_str()) == 1 && SSL_set1_host(tls, name.c_str()) == 1);
  SSL_set_verify(tls, SSL_VERIFY_PEER, nullptr);
  SSL_set_hostflags(tls, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_set_connect_state(tls);
}

}  // namespace airlock
