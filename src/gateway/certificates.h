// TLS for both sides: certificates made up for the guest, and verification of origins.
#pragma once

#include <map>
#include <optional>

#include "base/clock.h"
#include "base/os/fd.h"
#include "net/tls.h"
#include "net/x509.h"
#include "policy/host_name.h"

namespace airlock::gateway {

// The first byte that a TLS client sends.
inline constexpr char kTlsHandshakeByte = 0x16;

// Many sandboxes never open a connection, so all the costly set-up waits for the first one.
class Certificates {
 public:
  enum class Application : uint8_t { http, postgres };

  // `roots` is a PEM file of the authorities that origins are checked against.
  explicit Certificates(Fd roots) : roots_(std::move(roots)) {}

  void set_authority(std::string certificate_pem, std::string key_pem);

  // It presents a certificate for whatever name the guest asks for, or for `address` if it asks for none.
  // That grants nothing: it lets a refusal be read. `address` must outlive the handshake.
  Tls for_guest(const std::string& address, Application application = Application::http);
  // Its handshake fails unless the origin's certificate is valid for `name`.
  Tls for_origin(const policy::HostName& name, bool offer_http2);

  // The same for a PostgreSQL server. If `own_roots` has any PEM certificates, it is checked against those
  // alone.
  Tls for_database(const policy::HostName& name, std::string_view own_roots);
  // The name that the start of a client's handshake asks for, or "" for none. Empty if it needs more bytes.
  std::optional<std::string> name_in_hello(std::string_view bytes);

 private:
  struct Minted {
    Certificate certificate;
    int64_t at;
  };
  static int on_hello(SSL* tls, void* context);
  void present(SSL* tls);

  Fd roots_;
  std::string certificate_pem_;
  std::string key_pem_;
  std::optional<Identity> authority_;
  std::optional<PrivateKey> leaf_key_;
  std::map<std::string, Minted> minted_;
  SteadyClock::time_point minute_began_;
  size_t minted_this_minute_ = 0;
  TlsContext hello_reader_{nullptr, SSL_CTX_free};
  std::map<Application, TlsContext> guest_sides_;
  TlsContext origin_side_{nullptr, SSL_CTX_free};
};

}  // namespace airlock::gateway
