// The user's later commits, into a sandbox that has the repository.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

// With no branch, sends what is checked out, in submodules too. It says on standard error what became of new
// commits, and returns whether there were any.
bool push_commits(const Git& git, const client::Client& client, const std::string& sandbox,
                  const OptionalString& branch);

}  // namespace airlock::cli
