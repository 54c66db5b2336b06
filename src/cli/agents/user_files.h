// The user's instructions and skills, on their way into an agent's sandbox.
#pragma once

#include "archive/tar.h"
#include "cli/commands/actions.h"

namespace airlock::cli::agents {

// Writes a tar archive of those of `paths` that exist in `home`. It follows links, since many keep such files
// in a repository elsewhere. Returns what it left out: files that may hold a credential or one of `secrets`,
// links that a stranger may have made, and all that is past its limits.
Strings pack_user_files(const Path& home, const Strings& paths, const Strings& secrets, const ByteSink& sink);

}  // namespace airlock::cli::agents
