// Runs one prompt in several forks of a sandbox, and compares what they make of it.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli::agents {

// `command` starts the agent. Prints a table of the tries, and returns 0 if any has succeeded.
int run_tries(const client::Client& client, const Git& git, const api::Sandbox& parent,
              const api::Exec& command, const AgentOptions& options);

}  // namespace airlock::cli::agents
