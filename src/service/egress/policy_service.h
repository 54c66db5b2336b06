// The calls about policies that are not one sandbox's own: saved policies, and advice.
#pragma once

#include "service/egress/policy_advice.h"
#include "service/sandboxes/sandbox.h"

namespace airlock::service {

class PolicyService {
 public:
  PolicyService(Policies& policies, Secrets& secrets, const HeaderRules& header_rules, AuditLogs& audit)
      : policies_(policies), secrets_(secrets), header_rules_(header_rules), audit_(audit) {}

  // Looks up all that a policy names. Throws if something is missing, or if a rule could never take effect
  // here.
  Task<Grant> resolve(Actor actor, policy::Spec spec, std::vector<HeaderRuleSpec> header_rules = {});
  // Whether the ceilings and the proxy leave anything of a rule.
  bool is_possible(const std::string& project, const policy::Rule& rule) const {
    return policies_.is_possible(project, rule);
  }

  Task<api::Explanation> explain(SandboxRecord sandbox, std::string method, std::string url);
  Task<api::SuggestedPolicy> suggest(std::string project, std::string sandbox_id);

  // Saved policies. A sandbox takes a copy, so a later change does not reach it.
  Task<PolicyRecord> save(Actor actor, std::string name, policy::Spec spec);
  Task<PolicyRecord> find(std::string project, std::string name);
  Task<Page<PolicyRecord>> list(std::string project, PageRequest page);
  Task<> remove(Actor actor, std::string name);

 private:
  Policies& policies_;
  Secrets& secrets_;
  const HeaderRules& header_rules_;
  AuditLogs& audit_;
};

}  // namespace airlock::service
