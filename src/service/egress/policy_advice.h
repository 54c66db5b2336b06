// What a sandbox's policy would do, and what it could be. Neither sends anything, or wakes the sandbox.
#pragma once

#include "api/egress.h"
#include "policy/file.h"
#include "service/egress/policies.h"
#include "service/events/audit_logs.h"

namespace airlock::service {

// It resolves no name, so it cannot tell whether the address would be refused. Blocks.
api::Explanation explain(const Policies& policies, Secrets& secrets, const SandboxRecord& sandbox,
                         const std::string& method, const std::string& address);

// It needs only the audit log, so it works for a sandbox that has been removed.
Task<api::SuggestedPolicy> suggest(const AuditLogs& audit, const Secrets& secrets, std::string project,
                                   std::string sandbox);

}  // namespace airlock::service
