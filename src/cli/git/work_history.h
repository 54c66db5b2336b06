// Turns a sandbox's work, whose objects are in the user's repository by now, into the commits of a branch.
//
// Pulls stack: each builds on the one before, so that merging them in turn never conflicts. And what the user
// had not committed is never part of a commit of the agent's. It is left out where the agent has not touched
// it, and has a commit of its own where the agent has built on it or committed it.
#pragma once

#include "cli/git/git.h"

namespace airlock::cli {

// Commits are given by their ids.
struct SandboxWork {
  std::string sandbox;
  std::string working_tree;  // On the sandbox's HEAD, and on what that is merging.
  OptionalString edits;      // The user's uncommitted changes, on the commit that they were made to.
  OptionalString last_pull;
  Strings pushed;               // The latest commits that the user has sent in.
  bool has_other_work = false;  // On a branch or a stash that is not checked out.
};

// Returns the new tip. It also builds on `old_tip`, if a pull from this sandbox made that.
std::string build_history(const Git& git, const SandboxWork& work, const OptionalString& old_tip);

// For a branch that is not checked out in the sandbox: only keeps the user's edits apart.
std::string separate_edits(const Git& git, const SandboxWork& work, const std::string& tip);

}  // namespace airlock::cli
