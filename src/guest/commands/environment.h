// The variables of a command, and of the login shells and the sudo that it starts, which would drop them.
#pragma once

#include "guest/account.h"
#include "wire/agent.h"

namespace airlock::guest {

// As NAME=value.
std::vector<std::string> environment_for(const wire::StartCommand& request, const Account& account);

// By path, the files in /etc that make login shells and sudo read what share_environment() has written.
StringMap environment_hooks();
// Writes the variables that all commands have. They go to /dev, so that no layer of a build has them.
void share_environment(StringMap variables);

}  // namespace airlock::guest
