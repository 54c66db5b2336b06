// A sandbox's work, back out as branches.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

struct SavedWork {
  OptionalString branch;  // Of what was checked out, if that had changed.
  Strings left;           // The work that is still only in the sandbox, such as a nested repository's.
};

// For a sandbox that is about to be removed: makes a new branch of each change to its repository, and prints
// their names to standard error.
SavedWork save_all_work(const Git& git, const client::Client& client, const std::string& sandbox);

// For a sandbox that stays: brings back what is checked out. That goes onto the same branch as last time,
// unless the user has checked that out or added to it.
SavedWork bring_back_new_work(const Git& git, const client::Client& client, const api::Sandbox& details);

// A command for a sandbox, which succeeds if its repository has nothing that was never pulled.
Strings all_pulled_check();

}  // namespace airlock::cli
