// `airlock agent` itself is declared with the other actions.
#pragma once

#include "api/commands.h"

namespace airlock::cli::agents {

// Whether `airlock agent` has started this command.
bool is_agent(const api::Command& command);

}  // namespace airlock::cli::agents
