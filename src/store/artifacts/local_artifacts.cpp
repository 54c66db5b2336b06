#include "store/artifacts/local_artifacts.h"

#include "base/os/files.h"

namespace airlock::store {

void LocalArtifacts::put_snapshot(const std::string& id, const Path& folder, const SnapshotOrigin&) {
  publish_folder(folder, snapshots_ / id);
}

void LocalArtifacts::get_snapshot(const std::string& id, const Path& into) {
  if (const Path source = snapshots_ / id; fs::exists(source)) share_files(source, into);
}

void LocalArtifacts::remove_snapshot(const std::string& id) { remove_tree(snapshots_ / id); }

std::vector<std::string> LocalArtifacts::snapshot_ids() {
  std::vector<std::string> ids;
  for (const auto& entry : fs::directory_iterator(snapshots_)) ids.push_back(entry.path().filename());
  return ids;
}

void LocalArtifacts::put_layer(const std::string& digest, const Path& file) {
  if (fs::exists(layout_.layer(digest))) return;
  sync_path(file);
  fs::rename(file, layout_.layer(digest));
  sync_path(layout_.images());
}

}  // namespace airlock::store
