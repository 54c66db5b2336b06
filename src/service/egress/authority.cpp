#include "service/egress/authority.h"

#include "base/random.h"

namespace airlock::service {
namespace {

constexpr const char* kAuthoritySetting = "authority";
// Snapshots keep the root that they were made with, so it must not run out.
constexpr std::chrono::days kAuthorityLifetime{50 * 365};

struct StoredAuthority {
  std::string certificate;
  Sealed key;
};
BOOST_DESCRIBE_STRUCT(StoredAuthority, (), (certificate, key))

Identity load_or_create(store::Catalog& catalog, const store::Vault& vault) {
  if (const auto text = catalog.host_setting(kAuthoritySetting)) {
    const auto stored = decode<StoredAuthority>(*text);
    return {Certificate::from_pem(stored.certificate),
            PrivateKey::from_pem(vault.open(stored.key, kAuthoritySetting))};
  }
  const PrivateKey key = PrivateKey::generate();
  const auto root = Certificate::issue(Certificate::Role::root, "Airlock root " + random_text(8), key,
                                       nullptr, kAuthorityLifetime);
  catalog.set_host_setting(kAuthoritySetting,
                           encode(StoredAuthority{root.pem(), vault.seal(key.pem(), kAuthoritySetting)}));
  return {root, key};
}

}  // namespace

Authority::Authority(store::Catalog& catalog, const store::Vault& vault)
    : root_(load_or_create(catalog, vault)) {}

Identity Authority::issue_intermediate(const std::string& sandbox_id) const {
  const PrivateKey key = PrivateKey::generate();
  return {Certificate::issue(Certificate::Role::intermediate, "Airlock gateway " + sandbox_id, key, &root_,
                             kAuthorityLifetime),
          key};
}

}  // namespace airlock::service
