// The content of files that Git LFS keeps outside git's objects, on its way in and out. The host needs no
// git-lfs for this.
#pragma once

#include "cli/git/git.h"
#include "client/client.h"

namespace airlock::cli {

// Of the tracked files, those that go through its filter.
Strings lfs_files(const Git& git);
// Writes a tar archive of those that are checked out, laid out as in .git/lfs/objects.
void pack_lfs_objects(const Git& git, const Strings& files, const ByteSink& sink);
// Fetches the objects at these paths of a sandbox that the repository lacks, and checks each against its
// name. Together they may have `most_bytes`.
void fetch_lfs_objects(const Git& git, const client::Client& client, const std::string& sandbox,
                       const Strings& paths, uint64_t most_bytes);

}  // namespace airlock::cli
