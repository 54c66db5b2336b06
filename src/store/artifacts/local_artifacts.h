// The artifact store of a single host, which is a part of its state folder.
#pragma once

#include "store/artifacts/artifact_store.h"
#include "store/layout.h"

namespace airlock::store {

class LocalArtifacts final : public ArtifactStore {
 public:
  explicit LocalArtifacts(const Layout& layout) : LocalArtifacts(layout, layout.snapshots()) {}
  LocalArtifacts(Layout layout, Path snapshots)
      : layout_(std::move(layout)), snapshots_(std::move(snapshots)) {}

  bool is_shared() const override { return false; }
  void put_snapshot(const std::string& id, const Path& folder, const SnapshotOrigin& origin) override;
  bool prefetch_snapshot(const std::string& id) override { return fs::exists(snapshots_ / id); }
  void get_snapshot(const std::string& id, const Path& into) override;
  void remove_snapshot(const std::string& id) override;
  std::vector<std::string> snapshot_ids() override;
  void put_layer(const std::string& digest, const Path& file) override;
  std::string share_layer(const std::string&, const std::string&) override { return {}; }
  Path get_layer(const std::string& digest) override { return layout_.layer(digest); }

 private:
  Layout layout_;
  Path snapshots_;
};

}  // namespace airlock::store
