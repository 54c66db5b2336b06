#include "server/http/tls_identity.h"

#include "base/digest.h"
#include "base/os/files.h"
#include "base/units.h"
#include "net/x509.h"
#include "server/log.h"

namespace airlock::server {

TlsIdentity::TlsIdentity(Path certificate, Path key)
    : certificate_(std::move(certificate)), key_(std::move(key)), context_(load_if_changed()) {}

TlsContext TlsIdentity::load_if_changed() {
  const std::string digest = sha256(read_file(certificate_, kMiB)) + sha256(read_file(key_, kMiB));
  if (std::exchange(seen_, digest) == digest) return {nullptr, SSL_CTX_free};
  TlsContext context = make_tls_context(TLS_server_method());
  // OpenSSL would otherwise ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_.c_str()) != 1)
    fail(Code::invalid_request, "{} is not a chain of PEM certificates: {}", certificate_.native(),
         openssl_error());
  if (SSL_CTX_use_PrivateKey_file(context.get(), key_.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    fail(Code::invalid_request, "{} does not have that certificate's key, in PEM and with no passphrase: {}",
         key_.native(), openssl_error());
  }
  return context;
}

Tls TlsIdentity::for_client() const {
  Tls tls = make_tls(context_.get());
  SSL_set_accept_state(tls.get());
  return tls;
}

Task<> TlsIdentity::follow_files() {
  for (std::string last_failure;;) {
    co_await sleep_for(5s);
    TlsContext renewed(nullptr, SSL_CTX_free);
    const auto error = co_await attempt(offload([&] { renewed = load_if_changed(); }));
    if (error && last_failure != error->what())
      log(Level::warning, "keeping the old TLS certificate", {{"error", error->what()}});
    last_failure = error ? error->what() : "";
    if (!renewed) continue;
    context_ = std::move(renewed);
    log(Level::info, "using the renewed TLS certificate");
  }
}

}  // namespace airlock::server
