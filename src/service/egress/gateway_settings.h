// What a sandbox's gateway is told: the rules to enforce, the secrets to add, and the authority to sign with.
#pragma once

#include "service/egress/authority.h"
#include "service/egress/policies.h"
#include "service/events/audit_logs.h"
#include "wire/gateway.h"

namespace airlock::service {

class GatewaySettings {
 public:
  GatewaySettings(const Authority& authority, Secrets& secrets, const HeaderRules& header_rules,
                  const Policies& policies, const AuditLogs& audit, uint64_t audit_limit_bytes)
      : authority_(authority),
        secrets_(secrets),
        header_rules_(header_rules),
        policies_(policies),
        audit_(audit),
        audit_limit_bytes_(audit_limit_bytes) {}

  // As the secrets and ceilings stand now. Blocks.
  wire::Configure for_sandbox(const SandboxRecord& record) const;

 private:
  const Authority& authority_;
  Secrets& secrets_;
  const HeaderRules& header_rules_;
  const Policies& policies_;
  const AuditLogs& audit_;
  uint64_t audit_limit_bytes_;
};

}  // namespace airlock::service
