// The sandbox that one agent has for one repository: making it, and returning to it.
#pragma once

#include "cli/agents/definition.h"
#include "cli/agents/repository_settings.h"
#include "client/client.h"

namespace airlock::cli::agents {

class AgentSandbox {
 public:
  // The arguments must outlive this.
  AgentSandbox(const client::Client& client, const Git& git, const Definition& agent,
               const RepositorySettings& settings, const CreateOptions& options);

  // Empty if there is none yet.
  std::optional<api::Sandbox> find() const;
  // With `reinstall`, the agent's template is built again first.
  api::Sandbox create(bool reinstall) const;
  // Gives one that exists the rules of this run's options, and those of a changed .airlock.toml.
  void update(const api::Sandbox& sandbox, bool reinstall) const;

 private:
  std::string provide_template(bool reinstall) const;
  policy::Spec policy_without_keys() const;
  void bring_user_files(const std::string& sandbox) const;
  void run_setup(const std::string& sandbox) const;

  const client::Client& client_;
  const Git& git_;
  const Definition& agent_;
  const RepositorySettings& settings_;
  const CreateOptions& options_;
  std::string repository_id_;
  std::string name_;
  policy::Spec given_policy_;  // That of the options.
};

}  // namespace airlock::cli::agents
