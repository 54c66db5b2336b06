// The certificate authority that this host's guests trust. Its key never leaves the daemon: each gateway gets
// an intermediate of its own.
#pragma once

#include "net/x509.h"
#include "store/catalog/catalog.h"
#include "store/vault.h"

namespace airlock::service {

// The root that the catalog keeps under that name, which is made the first time. Blocks.
Identity load_or_create_root(store::Catalog& catalog, const store::Vault& vault, const std::string& setting);
inline constexpr const char* kAuthoritySetting = "authority";
// Snapshots keep the root that they were made with, so it must not run out.
inline constexpr std::chrono::days kAuthorityLifetime{50 * 365};

class Authority {
 public:
  // Loads it, or makes it the first time. Blocks.
  Authority(store::Catalog& catalog, const store::Vault& vault);

  const Certificate& root() const { return root_.certificate; }
  Identity issue_intermediate(const std::string& sandbox_id) const;

 private:
  Identity root_;
};

}  // namespace airlock::service
