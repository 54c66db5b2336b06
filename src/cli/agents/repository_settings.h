// A repository's .airlock.toml. An agent can edit it, and so can whoever wrote the repository, so nothing in
// it takes effect that the user has not accepted. What was accepted is kept outside the repository.
#pragma once

#include "cli/git/git.h"
#include "policy/spec.h"

namespace airlock::cli::agents {

struct RepositorySettings {
  // As the file is now, whether or not the user has accepted it. Empty settings if there is no file.
  static RepositorySettings read(const Path& repository);
  // Those with that digest, if this user has ever accepted them.
  static std::optional<RepositorySettings> accepted_as(const std::string& digest);

  // Stands for all of this.
  std::string digest() const;
  // A line for each way in which these give a sandbox more than `before` did.
  Strings widenings(const RepositorySettings& before) const;

  policy::Spec policy;
  std::string dockerfile_path;  // In the repository.
  std::string dockerfile;       // Its text, which is empty if there is none.
};
BOOST_DESCRIBE_STRUCT(RepositorySettings, (), (policy, dockerfile_path, dockerfile))

// Reads them, and asks if they widen what the user has last accepted for this repository. `consent` is a code
// that answers yes. Throws unless they are accepted.
RepositorySettings accept_repository_settings(const Path& repository, const OptionalString& consent);

// `policy`, without the rules, secrets and permissions that `part` has.
policy::Spec without_part(const policy::Spec& policy, const policy::Spec& part);

}  // namespace airlock::cli::agents
