// The space of the guest's disk that its filesystem does not use. Both calls block.
#pragma once

#include "base/os/extents.h"
#include "base/os/fd.h"

namespace airlock::guest {

// `folder` is any folder of the disk's filesystem. If the extents are very many, these are the largest.
Extents list_free_space(const Path& folder);
void trim_free_space(const Path& folder);

}  // namespace airlock::guest
