#pragma once

#include "archive/ignore_file.h"
#include "client/client.h"

namespace airlock::cli {

// Imports an image unless that has been done, and returns its template's name.
std::string provide_image(const client::Client& client, const std::string& source);

// Shows the build's progress. `pack_context` writes the files that it may copy, as a tar archive.
api::Template build_with_progress(const client::Client& client, api::BuildTemplate body,
                                  const std::function<void(const ByteSink&)>& pack_context);

// The patterns that keep files of `folder` out of a build of `dockerfile`.
IgnoreFile read_ignore_file(const Path& folder, const Path& dockerfile);

}  // namespace airlock::cli
