// API keys. Only a key's hash is stored, and a plain hash will do, since a key is 160 random bits. These
// calls block.
#pragma once

#include "sandbox/audit.h"
#include "store/catalog.h"

namespace airlock::daemon {

struct NewKey {
  store::KeyRecord record;
  std::string key;
};
NewKey create_key(store::Catalog& catalog, const std::string& project,
                  const std::optional<std::string>& name);

// Returns who holds the key in an Authorization header, or throws `unauthorized`.
sandbox::Actor authenticate(store::Catalog& catalog, std::string_view authorization);
// The same for the key alone.
sandbox::Actor find_holder(store::Catalog& catalog, std::string_view key);

}  // namespace airlock::daemon
