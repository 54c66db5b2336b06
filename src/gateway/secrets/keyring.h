// All that a gateway knows of its sandbox's secrets.
#pragma once

#include "gateway/replies/scrubber.h"
#include "policy/credentials/credentials.h"

namespace airlock::gateway {

class Keyring {
 public:
  const std::vector<policy::Credential>& credentials() const { return credentials_; }
  void replace(std::vector<policy::Credential> fresh);

  // Has later replies from its hosts searched for a cookie or a token that a secret has earned.
  // Throws `forbidden` for a new one if the guest has been seen to guess with them.
  void remember_earned(const policy::Credential& earned);
  // For the latest few values that were replaced or earned, which the request's host may still echo.
  void add_remembered_masks(std::vector<policy::Mask>& masks, const policy::Request& request) const;

  Suspicion suspicion;

 private:
  std::vector<policy::Credential> credentials_;
  std::vector<policy::Credential> former_;
  std::vector<policy::Credential> earned_;
};

}  // namespace airlock::gateway
