// The artifact store of a cluster: packs in a bucket, listed in the catalog, and cached in each host's state
// folder.
#pragma once

#include <condition_variable>
#include <set>

#include "store/artifacts/artifact_store.h"
#include "store/artifacts/s3/bucket.h"
#include "store/artifacts/s3/bucket_cache.h"
#include "store/artifacts/s3/pack.h"
#include "store/catalog/artifact_table.h"
#include "store/vault.h"

namespace airlock::store {

class BucketArtifacts final : public ArtifactStore {
 public:
  // A longer chain is not extended: the snapshot is written whole.
  static constexpr size_t kLongestChain = 16;

  BucketArtifacts(Layout layout, Database& database, Bucket& bucket, const Vault& vault)
      : layout_(std::move(layout)), table_(database), bucket_(bucket), vault_(vault), cache_(layout_) {}

  bool is_shared() const override { return true; }
  // Does nothing if that id is stored already. It leaves the folder as it is.
  void put_snapshot(const std::string& id, const Path& folder, const SnapshotOrigin& origin) override;
  bool prefetch_snapshot(const std::string& id) override;
  void get_snapshot(const std::string& id, const Path& into) override;
  // collect() removes it, once the catalog has had no use for it for a while.
  void remove_snapshot(const std::string&) override {}
  std::vector<std::string> snapshot_ids() override { return {}; }
  void put_layer(const std::string& digest, const Path& file) override;
  std::string share_layer(const std::string& project, const std::string& digest) override;
  Path get_layer(const std::string& digest) override;

  // A folder of files that never change, with its subfolders.
  void put_folder(const std::string& id, const std::string& project, const Path& folder);
  void get_folder(const std::string& id, const Path& into);

  // Deletes from the bucket what has been unused for so long. Any number of hosts may do so at once.
  void collect(Duration unused_for);
  void evict_cache(Duration unused_for) { cache_.evict(unused_for); }

 private:
  PackKey key_of(const PackName& pack) const;
  PackName upload(const std::string& project, const std::map<std::string, PackedFile>& files);
  void download(const PackName& pack, const Path& folder);
  void make_room_for(uint64_t bytes);
  Artifact put_file(const std::string& project, const Path& file);
  void get_file(const StoredFile& file, const Path& to);
  // Each fills an empty folder with the snapshot's files.
  void fetch(const Artifact& snapshot, const Path& into);
  void assemble(const Artifact& snapshot, const Path& into, bool may_use_cache);
  // Links the parent's own files into an empty folder, and returns its chain. That is empty if it cannot be
  // used.
  std::vector<PackName> find_parent(const SnapshotOrigin& origin, const Path& into);
  // Those who want the same transfer wait for the first.
  void one_at_a_time(const std::string& name, const std::function<void()>& transfer);

  Layout layout_;
  ArtifactTable table_;
  Bucket& bucket_;
  const Vault& vault_;
  BucketCache cache_;
  std::mutex mutex_;
  std::condition_variable transfer_ended_;
  std::set<std::string> transfers_;
};

}  // namespace airlock::store
