// The layers of finished build steps. Each is the one file in a folder that is named by its step's key. The
// file's own name is new each time that the step runs, and the keys of later steps depend on it. All of this
// blocks.
#pragma once

#include <optional>

#include "store/layout.h"

namespace airlock::service {

// Links the layer into a folder, where a prune cannot reach it, and returns its name.
std::optional<std::string> take_cached_layer(const store::Layout& layout, const std::string& key,
                                             const Path& into);
// In place of any that the key has.
void cache_layer(const store::Layout& layout, const std::string& key, const Path& layer);

}  // namespace airlock::service
