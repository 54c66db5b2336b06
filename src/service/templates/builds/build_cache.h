// The layers of finished build steps. Each is the one file in a folder that is named by its step's key. The
// file's own name is new each time that the step runs, and the keys of later steps depend on it. All of this
// blocks.
#pragma once

#include <optional>
#include <set>

#include "store/layout.h"

namespace airlock::service {

// Links the layer into a folder, where a prune cannot reach it, and returns its name.
std::optional<std::string> take_cached_layer(const store::Layout& layout, const std::string& key,
                                             const Path& into);
// In place of any that the key has.
void cache_layer(const store::Layout& layout, const std::string& key, const Path& layer);

// The content of one build's `RUN --mount=type=cache` folders. Each is kept in the cache of steps, as a tar
// layer. Of two builds that use one at once, the last to finish leaves its content.
class CacheMounts {
 public:
  // `folder` is the build's own. With `starts_empty`, what earlier builds have left is not used.
  CacheMounts(store::Layout layout, Path folder, std::string scope, bool starts_empty)
      : layout_(std::move(layout)),
        folder_(std::move(folder)),
        scope_(std::move(scope)),
        starts_empty_(starts_empty) {}

  std::string key_of(const std::string& id);
  // All that key_of() has given.
  const std::set<std::string>& keys() const { return keys_; }
  // These block, and name a layer in the build's folder.
  std::optional<std::string> take(const std::string& key) const;
  void store(const std::string& key, const std::string& layer);

 private:
  store::Layout layout_;
  Path folder_;
  std::string scope_;
  bool starts_empty_;
  std::set<std::string> keys_;
  std::set<std::string> stored_;
};

}  // namespace airlock::service
