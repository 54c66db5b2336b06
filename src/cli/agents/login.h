// Hands an agent's own login, as of a subscription, to the daemon.
#pragma once

#include "cli/agents/definition.h"
#include "client/client.h"

namespace airlock::cli::agents {

// `file` is one that the agent has written at its login. The daemon uses its refresh token at once, so the
// file itself may stop working.
void store_login(const client::Client& client, const Definition& agent, const Path& file);

}  // namespace airlock::cli::agents
