#pragma once

#include "gateway/certificates.h"
#include "gateway/uplink.h"

namespace airlock::gateway {

// What all of a gateway's connections share. The policy and credentials can change across any co_await.
struct Context {
  Uplink uplink;
  Certificates certificates;
  policy::Policy policy;
  std::vector<policy::Credential> credentials;
};

}  // namespace airlock::gateway
