// The sandbox's only way out. It checks every name and port against the policy again, so that even a gateway
// under the guest's control reaches only allowed hosts.
#pragma once

#include "base/async.h"
#include "base/fd.h"
#include "wire/shim.h"

namespace airlock::shim {

// Refusals are thrown as `forbidden`, failures as `unreachable`.
class Dialer {
 public:
  explicit Dialer(wire::Egress egress) : egress_(std::move(egress)) {}

  void set_policy(policy::Policy policy) { policy_ = std::move(policy); }

  // The name's addresses, without those that may not be dialled.
  Task<std::vector<policy::Address>> look_up(policy::HostName name, std::optional<uint16_t> port = {}) const;
  Task<Fd> dial(policy::HostName name, uint16_t port) const;

 private:
  void require_allowed(const policy::HostName& name, uint16_t port) const;

  wire::Egress egress_;
  policy::Policy policy_;
};

}  // namespace airlock::shim
