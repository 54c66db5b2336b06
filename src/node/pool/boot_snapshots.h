// A cache of freshly booted guests, one for each template and size. Creating a sandbox restores one of them.
#pragma once

#include <mutex>

#include "node/node.h"

namespace airlock::node {

class BootSnapshots {
 public:
  explicit BootSnapshots(Node& node);

  // Returns the way to restore what `boot` would give. If there is no snapshot of that, it boots a guest and
  // captures it, once for all who are waiting.
  Task<LaunchSpec> get(LaunchSpec boot, TemplateRecord source);
  // Whether one is of this template, at any size.
  bool is_of(const Path& folder, const TemplateRecord& source) const;
  static bool has_kernel(const Path& folder, const std::string& kernel);
  // Removes those made by another agent or on another CPU or host kernel, and all but the most recently used.
  // Blocks.
  void prune();
  // For one that would not restore, so that the next create makes it again. Blocks.
  void discard(const Path& folder) const;

 private:
  Task<> build(Path draft, const LaunchSpec& boot, const TemplateRecord& source, const Path& folder);
  std::string prefix_for(const TemplateRecord& source) const;

  Node& node_;
  std::string fingerprint_;
  std::mutex folders_mutex_;  // Keeps a snapshot from being pruned as it is being chosen.
  std::map<Path, AsyncMutex> builds_;
};

}  // namespace airlock::node
