// What the user is told when an agent has ended.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli::agents {

// git's output for the changes that a branch would bring to the user's own. `format` is such as --stat.
std::string describe_changes(const Git& git, const std::string& branch, const std::string& format);

// Prints what these sandboxes were refused since that time, each with the command that would allow it in
// `target`.
void report_refusals(const client::Client& client, const Strings& sandboxes, const std::string& since,
                     const std::string& target);

}  // namespace airlock::cli::agents
