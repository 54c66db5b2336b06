// A cache of freshly booted guests, one for each template and size. Creating a sandbox restores one of them.
#pragma once

#include <mutex>

#include "sandbox/instance.h"

namespace airlock::sandbox {

class BootSnapshots {
 public:
  explicit BootSnapshots(Host& host);

  // Returns the way to restore what `boot` would give. If there is no snapshot of that, it boots a guest and
  // captures it, once for all who are waiting.
  Task<Origin> get(Origin boot, std::vector<std::string> warm_up);
  // Removes those made by another agent or on another CPU or host kernel, and all but the most recently used.
  // Blocks.
  void prune();
  // For one that would not restore, so that the next create makes it again. Blocks.
  void discard(const Path& folder) const;

 private:
  Task<> build(Path draft, const Origin& boot, const std::vector<std::string>& warm_up, const Path& folder);

  Host& host_;
  std::string maker_;
  std::mutex folders_mutex_;  // Keeps a snapshot from being pruned as it is being chosen.
  std::map<Path, AsyncMutex> builds_;
};

}  // namespace airlock::sandbox
