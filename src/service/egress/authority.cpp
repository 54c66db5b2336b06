#include "service/egress/authority.h"

#include "base/random.h"

namespace airlock::service {
namespace {

struct StoredAuthority {
  std::string certificate;
  Sealed key;
};
BOOST_DESCRIBE_STRUCT(StoredAuthority, (), (certificate, key))

}  // namespace

Identity load_or_create_root(store::Catalog& catalog, const store::Vault& vault, const std::string& setting) {
  auto text = catalog.host_setting(setting);
  if (!text) {
    const PrivateKey key = PrivateKey::generate();
    const auto root = Certificate::issue(Certificate::Role::root, "Airlock root " + random_text(8), key,
                                         nullptr, kAuthorityLifetime);
    text = catalog.keep_first_setting(setting,
                                      encode(StoredAuthority{root.pem(), vault.seal(key.pem(), setting)}));
  }
  const auto stored = decode<StoredAuthority>(*text);
  return {Certificate::from_pem(stored.certificate), PrivateKey::from_pem(vault.open(stored.key, setting))};
}

Authority::Authority(store::Catalog& catalog, const store::Vault& vault)
    : root_(load_or_create_root(catalog, vault, kAuthoritySetting)) {}

Identity Authority::issue_intermediate(const std::string& sandbox_id) const {
  const PrivateKey key = PrivateKey::generate();
  return {Certificate::issue(Certificate::Role::intermediate, "Airlock gateway " + sandbox_id, key, &root_,
                             kAuthorityLifetime),
          key};
}

}  // namespace airlock::service
