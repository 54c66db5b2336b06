// A cache of freshly booted guests, one for each template, size and set of drives for volumes. Creating a
// sandbox restores one of them.
#pragma once

#include <mutex>
#include <set>

#include "node/node.h"
#include "store/artifacts/artifact_store.h"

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
  void distrust(const Path& folder);

 private:
  // Its place in a cluster's artifact store. The id is empty for one that only this host has.
  struct Shared {
    std::string id;
    store::SnapshotOrigin origin;
  };

  Shared place_of(const Path& folder, const TemplateRecord& source);
  // Returns false if the artifact store does not have it. Blocks.
  bool download(const Shared& shared, const Path& folder);
  Task<> build(Path draft, const LaunchSpec& boot, const TemplateRecord& source, const Path& folder,
               const Shared& shared);
  std::string prefix_for(const TemplateRecord& source) const;
  void discard(const Path& folder) const;

  Node& node_;
  std::string fingerprint_;
  std::mutex folders_mutex_;   // Keeps a snapshot from being pruned as it is being chosen.
  std::set<Path> distrusted_;  // The same mutex guards this.
  std::map<Path, AsyncMutex> builds_;
  std::map<std::string, SteadyClock::time_point> last_shared_;  // By id.
};

}  // namespace airlock::node
