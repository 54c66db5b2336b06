// Where the files of snapshots and the layers of images are kept. Calls block, and may come from any thread.
#pragma once

#include "base/os/files.h"

namespace airlock::store {

// What a cluster needs to know of a snapshot, beside its files.
struct SnapshotOrigin {
  std::string project;  // Whose key seals it. Empty for what all projects share.
  std::string parent;   // A stored snapshot that it is much like. It need not be there any more.
};

class ArtifactStore {
 public:
  virtual ~ArtifactStore() = default;

  // Whether other hosts can get what is put here.
  virtual bool is_shared() const = 0;

  // Takes over a sealed folder. When this returns, the snapshot would be found after a power cut.
  virtual void put_snapshot(const std::string& id, const Path& folder, const SnapshotOrigin& origin) = 0;
  // Does the slow part of the next call. Returns false if there is no such snapshot.
  virtual bool prefetch_snapshot(const std::string& id) = 0;
  // Fills an empty folder with files that a later removal does not touch. It stays empty if there are none.
  virtual void get_snapshot(const std::string& id, const Path& into) = 0;
  virtual void remove_snapshot(const std::string& id) = 0;
  // Those whose files remove_snapshot() has to free.
  virtual std::vector<std::string> snapshot_ids() = 0;

  // Takes over a file, unless the layer of that digest is there already. Only this host has it then.
  virtual void put_layer(const std::string& digest, const Path& file) = 0;
  // Makes a layer available to all hosts, and returns the name of the artifact that its templates must keep.
  virtual std::string share_layer(const std::string& project, const std::string& digest) = 0;
  // Where the layer can be read on this host, for as long as a template has it.
  virtual Path get_layer(const std::string& digest) = 0;
};

}  // namespace airlock::store
