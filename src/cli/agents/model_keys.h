// Gets an agent's API key into the daemon's store of secrets.
#pragma once

#include "cli/agents/definition.h"
#include "client/client.h"

namespace airlock::cli::agents {

// The secrets that a sandbox needs beside `bound`, for the agent to reach a model. If none is stored, this
// stores a key from the environment or asks for one, and throws if it cannot.
std::vector<policy::BindingSpec> provide_model_keys(const client::Client& client, const Definition& agent,
                                                    const std::vector<policy::BindingSpec>& bound);

}  // namespace airlock::cli::agents
