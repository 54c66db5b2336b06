// Making a sandbox from the options of `create`.
#pragma once

#include "cli/commands/actions.h"
#include "cli/commands/copy.h"
#include "cli/git/repository.h"
#include "cli/session/lease.h"

namespace airlock::cli {

class SandboxPlan {
 public:
  // Reads the policy file, and throws for the mistakes that can be found without a daemon.
  explicit SandboxPlan(const CreateOptions& options);

  // For a caller that has more to say than the options do.
  api::CreateSandbox& request() { return body_; }

  // What is copied in belongs to `owner`, or else to the template's user.
  std::unique_ptr<Lease> make(std::string owner = {}, bool announce = true) const;
  // Has the work of a sandbox that was made from this plan, or forked from one, come back when it ends.
  void arrange_return_of_work(Lease& lease) const {
    if (repository_) lease.return_work_to(repository_->git());
  }

 private:
  CreateOptions options_;
  api::CreateSandbox body_;
  std::vector<Placement> placements_;
  std::optional<Repository> repository_;
};

}  // namespace airlock::cli
