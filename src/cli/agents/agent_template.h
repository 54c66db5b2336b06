// The templates that agents run in.
#pragma once

#include "cli/agents/definition.h"
#include "cli/agents/repository_settings.h"
#include "client/client.h"

namespace airlock::cli::agents {

// The account that agents run as. It has sudo.
inline constexpr const char* kAgentUser = "user";

// `build` has the size and the policy for these builds. Each returns its template's name.

// Builds the repository's Dockerfile, which sees only the files that git tracks.
std::string build_repository_template(const client::Client& client, const Git& git,
                                      const RepositorySettings& settings, api::BuildTemplate build);

// Installs the agent on top of `base`, unless that has been done and `build.no_cache` is not set.
std::string provide_agent_template(const client::Client& client, const Definition& agent,
                                   const std::string& base, api::BuildTemplate build);

}  // namespace airlock::cli::agents
