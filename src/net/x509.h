// Keys and certificates, through OpenSSL.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include <openssl/types.h>

namespace airlock {

// OpenSSL's reason for its latest failure. Clears its queue of errors.
std::string openssl_error();

class PrivateKey {
 public:
  // P-256: quick to make, and every TLS client accepts it.
  static PrivateKey generate();
  static PrivateKey from_pem(std::string_view pem);
  std::string pem() const;
  bool is_rsa() const;
  // Over the message's SHA-256. With an RSA key, this is what JWTs call RS256.
  std::string sign(std::string_view message) const;
  EVP_PKEY* get() const { return key_.get(); }

 private:
  explicit PrivateKey(EVP_PKEY* key);
  std::shared_ptr<EVP_PKEY> key_;
};

struct Identity;

// Certificates have every extension that strict verifiers, such as Python 3.13's, insist on.
class Certificate {
 public:
  enum class Role : uint8_t { root, intermediate, server_name, server_address, peer };

  // A root has no issuer, and signs itself.
  static Certificate issue(Role role, const std::string& name, const PrivateKey& key, const Identity* issuer,
                           std::chrono::days lifetime);
  static Certificate from_pem(std::string_view pem);
  std::string pem() const;
  // The name under which OpenSSL looks for this certificate in a folder of roots.
  std::string hashed_name() const;
  X509* get() const { return certificate_.get(); }

 private:
  explicit Certificate(X509* certificate);
  std::shared_ptr<X509> certificate_;
};

struct Identity {
  Certificate certificate;
  PrivateKey key;
};

}  // namespace airlock
