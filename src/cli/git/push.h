// The user's later commits, into a sandbox that has the repository.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

// Sends what is checked out, in submodules too, and has the sandbox switch to that branch if that loses no
// work. It says on standard error what became of new commits.
void catch_up_with_host(const Git& git, const client::Client& client, const std::string& sandbox);

}  // namespace airlock::cli
