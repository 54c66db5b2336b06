// What a sandbox's policy would do, and what it could be. Neither sends anything, or wakes the sandbox.
#pragma once

#include "policy/file.h"
#include "service/egress/policies.h"
#include "service/events/audit_logs.h"

namespace airlock::service {

struct Explanation {
  policy::Decision verdict = policy::Decision::deny;
  policy::Protocol protocol = policy::Protocol::http;
  std::string rule;
  std::string reason;
  std::vector<std::string> secrets;  // Those whose placeholders would be swapped.
};
BOOST_DESCRIBE_STRUCT(Explanation, (), (verdict, protocol, rule, reason, secrets))

// It resolves no name, so it cannot tell whether the address would be refused. Blocks.
Explanation explain(const Policies& policies, Secrets& secrets, const SandboxRecord& sandbox,
                    const std::string& method, const std::string& address);

struct Suggested {
  policy::Spec policy;
  std::string toml;  // With remarks for whoever reviews it.
};
BOOST_DESCRIBE_STRUCT(Suggested, (), (policy, toml))

// It needs only the audit log, so it works for a sandbox that has been removed.
Task<Suggested> suggest(const AuditLogs& audit, const Secrets& secrets, std::string project,
                        std::string sandbox);

}  // namespace airlock::service
