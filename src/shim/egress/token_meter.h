// Counts the tokens that a sandbox's gateways report. The count is kept here until the daemon has stored it,
// so it outlasts a gateway that dies and a daemon that is down.
#pragma once

#include <map>

#include "shim/health.h"

namespace airlock::shim {

class TokenMeter {
 public:
  // The daemon reads the count from `health`, which must outlive this.
  explicit TokenMeter(Health& health) : health_(health) {}

  // Throws bad_peer if the gateway has too many calls under way.
  void take(const wire::ReportTokens& report);
  // For a gateway that has ended.
  void charge_pending();

  // Returns once the daemon has stored all that was reported before, or has had a few seconds for that.
  Task<> wait_until_stored();
  // Throws unless the daemon says that the sandbox may call a model.
  Task<> check_budget();
  void confirm(const wire::ConfirmReading& confirmation);

 private:
  void publish();
  Task<> wait_for_confirmation(uint64_t wait);

  Health& health_;
  wire::MeterReading reading_;
  std::map<uint64_t, wire::ReportTokens> under_way_;  // By call.
  wire::ConfirmReading confirmed_;
  Condition confirmation_came_;
};

}  // namespace airlock::shim
