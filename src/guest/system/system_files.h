// The small files that the agent keeps in the guest's root.
#pragma once

#include <string>

#include "base/os/fd.h"

namespace airlock::guest {

// All or nothing, though an image may have a dangling link in the file's place, and the disk may be full.
void put_file(const Path& path, std::string_view content, mode_t mode = 0644);
// The content of an absolute path inside a tree, or "" unless that is a regular file.
std::string text_in(const Path& tree, const Path& path);

}  // namespace airlock::guest
