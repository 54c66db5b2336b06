// Whoever cannot approve a request must not release it by changing the policy that holds it.
#pragma once

#include "policy/policy.h"

namespace airlock::policy {

// Completes `next`, which is to replace `before`, for someone who may not approve: the ask rules that it
// drops go on asking. Throws `forbidden` if it approves anything new, or opens a way past an ask rule.
void keep_requests_held(const Policy& before, Policy& next);

// Anyone may have written `approved` rules while nothing asked. So before ask rules are added to a policy,
// those for the same hosts become plain allow rules, unless they came of an answer to a request.
void withdraw_approvals(Policy& policy, const Rules& new_ask_rules);

}  // namespace airlock::policy
