// A sandbox's work, back out as branches.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

// For a sandbox that is about to be removed: makes a new branch of each change to its repository, and prints
// their names to standard error. Returns the work that no branch can hold, such as a nested repository's.
Strings save_all_work(const Git& git, const client::Client& client, const std::string& sandbox);

// A command for a sandbox, which succeeds if its repository has nothing that was never pulled.
Strings all_pulled_check();

}  // namespace airlock::cli
