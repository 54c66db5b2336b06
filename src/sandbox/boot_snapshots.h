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
  Task<LaunchSpec> get(LaunchSpec boot, store::TemplateRecord source);
  // Whether one is of this template, at any size.
  bool is_of(const Path& folder, const store::TemplateRecord& source) const;
  static bool has_kernel(const Path& folder, const std::string& kernel);
  // Removes those made by another agent or on another CPU or host kernel, and all but the most recently used.
  // Blocks.
  void prune();
  // For one that would not restore, so that the next create makes it again. Blocks.
  void discard(const Path& folder) const;

 private:
  Task<> build(Path draft, const LaunchSpec& boot, const store::TemplateRecord& source, const Path& folder);
  std::string prefix_for(const store::TemplateRecord& source) const;

  Host& host_;
  std::string maker_;
  std::mutex folders_mutex_;  // Keeps a snapshot from being pruned as it is being chosen.
  std::map<Path, AsyncMutex> builds_;
};

}  // namespace airlock::sandbox
