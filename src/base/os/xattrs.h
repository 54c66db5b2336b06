// Files' extended attributes. All of this blocks.
#pragma once

#include <map>
#include <string>

#include "base/os/fd.h"

namespace airlock {

using Xattrs = std::map<std::string, std::string>;

// Of a link, its own.
Xattrs xattrs_of(const Path& path);
void set_xattrs(int file, const Xattrs& xattrs);
// Without those in which overlayfs keeps its own state.
Xattrs without_overlay_marks(Xattrs xattrs);

}  // namespace airlock
