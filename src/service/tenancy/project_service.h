// Makes, changes and removes projects, and carries a change of a ceiling to the project's gateways.
#pragma once

#include "api/host.h"
#include "service/sandboxes/sandbox.h"

namespace airlock::service {

class ProjectService {
 public:
  ProjectService(Projects& projects, Policies& policies, AuditLogs& audit, const SandboxMap& sandboxes,
                 Hosts& hosts)
      : projects_(projects), policies_(policies), audit_(audit), sandboxes_(sandboxes), hosts_(hosts) {}

  // Throws project_not_found.
  ProjectRecord get(const std::string& name) const { return projects_.get(name); }
  // Oldest first.
  std::vector<ProjectRecord> all() const { return projects_.all(); }

  Task<ProjectRecord> create(Actor actor, std::string name, api::QuotaChange limits);
  Task<ProjectRecord> change_quota(Actor actor, std::string name, api::QuotaChange limits);
  // With no spec the ceiling is lifted. When this returns, nothing that the ceiling forbids still moves.
  Task<> set_ceiling(Actor actor, std::optional<policy::Spec> spec);
  // Only a project that has nothing can be removed. Service::remove_project() clears up after this.
  Task<> remove(std::string name);

 private:
  Task<> record_quota(const Actor& actor, std::string action, const ProjectRecord& project);
  Task<> apply_ceiling(const Actor& actor, const std::optional<policy::Spec>& spec);

  Projects& projects_;
  Policies& policies_;
  AuditLogs& audit_;
  const SandboxMap& sandboxes_;
  Hosts& hosts_;
};

}  // namespace airlock::service
