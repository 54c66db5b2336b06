#include "gateway/certificates.h"

#include <array>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/error.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMaxMinted = 512;
constexpr std::chrono::days kLeafLifetime{30};
constexpr Duration kReuseLeafFor = 24h;
constexpr size_t kMaxMintedAMinute = 1000;
constexpr auto kProtocols = std::to_array<unsigned char>(
    {2, 'h', '2', 8, 'h', 't', 't', 'p', '/', '1', '.', '1', 8, 'h', 't', 't', 'p', '/', '1', '.', '0'});
constexpr auto kOriginProtocols = std::span(kProtocols).first<12>();
constexpr auto kOnlyHttp1 = kOriginProtocols.subspan<3>();

constexpr auto kPostgresProtocol =
    std::to_array<unsigned char>({10, 'p', 'o', 's', 't', 'g', 'r', 'e', 's', 'q', 'l'});

template <const auto& Supported>
int choose_protocol(SSL*, const unsigned char** chosen, unsigned char* length, const unsigned char* offered,
                    unsigned offered_length, void*) {
  const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), length, Supported.data(),
                                           Supported.size(), offered, offered_length);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

int note_name(SSL* tls, int*, void*) {
  if (const char* name = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name))
    *static_cast<std::string*>(SSL_get_app_data(tls)) = name;
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

using OwnedBio = std::unique_ptr<BIO, decltype(&BIO_free)>;

void load_roots(X509_STORE* store, BIO* pem) {
  while (X509* root = PEM_read_bio_X509(pem, nullptr, nullptr, nullptr)) {
    X509_STORE_add_cert(store, root);
    X509_free(root);
  }
  // The loop always ends on an error: the end of the file.
  ERR_clear_error();
}

void load_root_file(X509_STORE* store, int file) {
  const OwnedBio pem(BIO_new_fd(file, BIO_NOCLOSE), BIO_free);
  const OwnedBio buffer(BIO_new(BIO_f_buffer()), BIO_free);
  require_tls(pem && buffer);
  load_roots(store, BIO_push(buffer.get(), pem.get()));
}

}  // namespace

void Certificates::set_authority(std::string certificate_pem, std::string key_pem) {
  certificate_pem_ = std::move(certificate_pem);
  key_pem_ = std::move(key_pem);
  authority_.reset();
  minted_.clear();
}

Tls Certificates::for_guest(const std::string& address, Application application) {
  if (!guest_sides_.contains(application)) {
    SSL_CTX* context =
        guest_sides_.emplace(application, make_tls_context(TLS_server_method())).first->second.get();
    SSL_CTX_set_cert_cb(context, on_hello, this);
    SSL_CTX_set_alpn_select_cb(
        context,
        application == Application::http ? choose_protocol<kProtocols> : choose_protocol<kPostgresProtocol>,
        nullptr);
  }
  Tls tls = make_tls(guest_sides_.at(application).get());
  require_tls(tls && SSL_set_app_data(tls.get(), &address) == 1);
  SSL_set_accept_state(tls.get());
  return tls;
}

// Exceptions must not cross OpenSSL's C frames.
int Certificates::on_hello(SSL* tls, void* context) {
  try {
    static_cast<Certificates*>(context)->present(tls);
    return 1;
  } catch (const std::exception&) {
    return 0;
  }
}

void Certificates::present(SSL* tls) {
  if (!authority_) authority_ = {Certificate::from_pem(certificate_pem_), PrivateKey::from_pem(key_pem_)};
  if (!leaf_key_) leaf_key_ = PrivateKey::generate();
  const char* asked = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
  const std::string name = asked != nullptr ? policy::HostName::parse(asked).str()
                                            : *static_cast<const std::string*>(SSL_get_app_data(tls));

  auto found = minted_.find(name);
  if (found == minted_.end() || now_ms() - found->second.at > kReuseLeafFor.count()) {
    if (elapsed_since(minute_began_) > 1min) {
      minute_began_ = SteadyClock::now();
      minted_this_minute_ = 0;
    }
    if (++minted_this_minute_ > kMaxMintedAMinute)
      fail(Code::too_large,
           "too many new names have needed a TLS certificate within a minute: try again later");
    if (minted_.size() >= kMaxMinted) minted_.clear();
    const auto role = asked != nullptr ? Certificate::Role::server_name : Certificate::Role::server_address;
    Minted fresh{Certificate::issue(role, name, *leaf_key_, &*authority_, kLeafLifetime), now_ms()};
    found = minted_.insert_or_assign(name, std::move(fresh)).first;
  }
  require_tls(SSL_use_certificate(tls, found->second.certificate.get()) == 1 &&
              SSL_use_PrivateKey(tls, leaf_key_->get()) == 1 && SSL_clear_chain_certs(tls) == 1 &&
              SSL_add1_chain_cert(tls, authority_->certificate.get()) == 1);
}

Tls Certificates::for_origin(const policy::HostName& name, bool offer_http2) {
  if (!origin_side_) {
    origin_side_ = make_tls_context(TLS_client_method());
    SSL_CTX_set_alpn_protos(origin_side_.get(), kOriginProtocols.data(), kOriginProtocols.size());
    load_root_file(SSL_CTX_get_cert_store(origin_side_.get()), roots_.get());
    roots_.reset();
  }
  Tls tls = make_tls(origin_side_.get());
  connect_to_name(tls.get(), name.str());
  if (!offer_http2) require_tls(SSL_set_alpn_protos(tls.get(), kOnlyHttp1.data(), kOnlyHttp1.size()) == 0);
  return tls;
}

Tls Certificates::for_database(const policy::HostName& name, std::string_view own_roots) {
  Tls tls = for_origin(name, /*offer_http2=*/false);
  require_tls(SSL_set_alpn_protos(tls.get(), kPostgresProtocol.data(), kPostgresProtocol.size()) == 0);
  if (own_roots.empty()) return tls;
  const std::unique_ptr<X509_STORE, decltype(&X509_STORE_free)> store(X509_STORE_new(), X509_STORE_free);
  const OwnedBio pem(BIO_new_mem_buf(own_roots.data(), static_cast<int>(own_roots.size())), BIO_free);
  require_tls(store && pem);
  load_roots(store.get(), pem.get());
  require_tls(SSL_set1_verify_cert_store(tls.get(), store.get()) == 1);
  return tls;
}

// OpenSSL does the parsing, in a handshake that is thrown away as soon as it has the name.
std::optional<std::string> Certificates::name_in_hello(std::string_view bytes) {
  if (!hello_reader_) {
    hello_reader_ = make_tls_context(TLS_server_method());
    SSL_CTX_set_tlsext_servername_callback(hello_reader_.get(), note_name);
  }
  std::string name;
  const Tls tls = make_tls(hello_reader_.get());
  require_tls(tls && SSL_set_app_data(tls.get(), &name) == 1);
  SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
  BIO_write(SSL_get_rbio(tls.get()), std::to_address(bytes.begin()), static_cast<int>(bytes.size()));
  ERR_clear_error();
  const bool starved = SSL_get_error(tls.get(), SSL_accept(tls.get())) == SSL_ERROR_WANT_READ;
  ERR_clear_error();
  return starved ? std::nullopt : std::optional(name);
}

}  // namespace airlock::gateway
