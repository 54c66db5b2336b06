#include "net/x509.h"

#include <array>
#include <functional>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace airlock {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;

void require(bool succeeded, std::string_view action) {
  if (!succeeded) fail(Code::internal, "cannot {}: {}", action, openssl_error());
}

Bio reading(std::string_view text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

std::string written_by(const std::function<int(BIO*)>& write) {
  const Bio bio(BIO_new(BIO_s_mem()), BIO_free);
  require(bio && write(bio.get()) == 1, "write PEM");
  char* text = nullptr;
  const long size = BIO_get_mem_data(bio.get(), &text);
  return {text, static_cast<size_t>(size)};
}

void add_name_part(X509* certificate, const char* field, const std::string& value) {
  require(X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(value.c_str()), -1, -1, 0) == 1,
          "name a certificate");
}

void add_extension(X509* certificate, X509* issuer, int kind, const std::string& value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
      X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
  require(extension && X509_add_ext(certificate, extension.get(), -1) == 1, "extend a certificate");
}

}  // namespace

std::string openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

PrivateKey::PrivateKey(EVP_PKEY* key) : key_(key, EVP_PKEY_free) {
  require(key != nullptr, "load a private key");
}

PrivateKey PrivateKey::generate() { return PrivateKey(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256")); }

PrivateKey PrivateKey::from_pem(std::string_view pem) {
  // Without this, OpenSSL would ask the terminal for the passphrase of an encrypted key.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  return PrivateKey(PEM_read_bio_PrivateKey(reading(pem).get(), nullptr, no_passphrase, nullptr));
}

bool PrivateKey::is_rsa() const { return EVP_PKEY_is_a(get(), "RSA") == 1; }

std::string PrivateKey::sign(std::string_view message) const {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  size_t size = EVP_PKEY_get_size(get());
  std::string signature(size, '\0');
  require(context && EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, get()) == 1 &&
              EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                             reinterpret_cast<const unsigned char*>(message.data()), message.size()) == 1,
          "sign with the private key");
  signature.resize(size);
  return signature;
}

std::string PrivateKey::pem() const {
  return written_by(
      [&](BIO* bio) { return PEM_write_bio_PrivateKey(bio, get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

Certificate::Certificate(X509* certificate) : certificate_(certificate, X509_free) {
  require(certificate != nullptr, "load a certificate");
}

Certificate Certificate::issue(Role role, const std::string& name, const PrivateKey& key,
                               const Identity* issuer, std::chrono::days lifetime) {
  Certificate result(X509_new());
  X509* const subject = result.get();
  X509* const signer = issuer != nullptr ? issuer->certificate.get() : subject;

  uint64_t serial = 0;
  random_bytes(sizeof serial).copy(reinterpret_cast<char*>(&serial), sizeof serial);
  add_name_part(subject, "O", "Airlock");
  // Clients match the alternative name; a common name cannot hold a long host.
  if (name.size() <= 64) add_name_part(subject, "CN", name);
  require(X509_set_version(subject, X509_VERSION_3) == 1 &&
              ASN1_INTEGER_set_uint64(X509_get_serialNumber(subject), serial | 1) == 1 &&
              X509_time_adj_ex(X509_getm_notBefore(subject), -1, 0, nullptr) != nullptr &&
              X509_time_adj_ex(X509_getm_notAfter(subject), static_cast<int>(lifetime.count()), 0, nullptr) !=
                  nullptr &&
              X509_set_pubkey(subject, key.get()) == 1 &&
              X509_set_issuer_name(subject, X509_get_subject_name(signer)) == 1,
          "fill in a certificate");

  add_extension(subject, signer, NID_subject_key_identifier, "hash");
  if (issuer != nullptr) add_extension(subject, signer, NID_authority_key_identifier, "keyid:always");
  if (role == Role::root || role == Role::intermediate) {
    add_extension(subject, signer, NID_basic_constraints,
                  role == Role::root ? "critical,CA:TRUE,pathlen:1" : "critical,CA:TRUE,pathlen:0");
    add_extension(subject, signer, NID_key_usage, "critical,keyCertSign,cRLSign");
  } else {
    // The name becomes part of OpenSSL's configuration syntax, where a comma would start another one.
    if (!is_word(name, "-._")) fail(Code::invalid_request, "{} cannot be put in a certificate", quote(name));
    add_extension(subject, signer, NID_basic_constraints, "critical,CA:FALSE");
    add_extension(subject, signer, NID_key_usage, "critical,digitalSignature");
    add_extension(subject, signer, NID_ext_key_usage,
                  role == Role::peer ? "serverAuth,clientAuth" : "serverAuth");
    add_extension(subject, signer, NID_subject_alt_name,
                  (role == Role::server_address ? "IP:" : "DNS:") + name);
  }
  require(X509_sign(subject, issuer != nullptr ? issuer->key.get() : key.get(), EVP_sha256()) > 0,
          "sign a certificate");
  return result;
}

Certificate Certificate::from_pem(std::string_view pem) {
  return Certificate(PEM_read_bio_X509(reading(pem).get(), nullptr, nullptr, nullptr));
}

std::string Certificate::pem() const {
  return written_by([&](BIO* bio) { return PEM_write_bio_X509(bio, get()); });
}

std::string Certificate::hashed_name() const {
  return fmt::format("{:08x}.0", X509_subject_name_hash(get()));
}

}  // namespace airlock
