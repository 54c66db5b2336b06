// Owners of OpenSSL's connections and contexts, and the settings that all of ours share.
#pragma once

#include <memory>
#include <string>

#include <openssl/ssl.h>

namespace airlock {

using Tls = std::unique_ptr<SSL, decltype(&SSL_free)>;
using TlsContext = std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)>;

TlsContext make_tls_context(const SSL_METHOD* method);
Tls make_tls(SSL_CTX* context);
// Makes it a client, whose handshake fails unless the server's certificate is valid for `name`.
void connect_to_name(SSL* tls, const std::string& name);
// Throws OpenSSL's reason, unless a step of setting up has succeeded.
void require_tls(bool succeeded);

}  // namespace airlock
