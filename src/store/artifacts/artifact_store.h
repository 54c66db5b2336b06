// Where the files of snapshots and images are kept. Calls block, and may come from any thread.
#pragma once

#include <string>
#include <vector>

#include "base/os/fd.h"

namespace airlock::store {

class ArtifactStore {
 public:
  virtual ~ArtifactStore() = default;

  // Takes over a sealed folder. When this returns, the snapshot would be found after a power cut.
  virtual void put_snapshot(const std::string& id, const Path& folder) = 0;
  // Fills an empty folder with files that a later removal does not touch. It stays empty if there are none.
  virtual void get_snapshot(const std::string& id, const Path& into) = 0;
  virtual void remove_snapshot(const std::string& id) = 0;
  virtual std::vector<std::string> snapshot_ids() = 0;

  // Takes over a file, unless the image of that digest is there already.
  virtual void put_image(const std::string& digest, const Path& file) = 0;
  // Where the image can be read on this host, for as long as a template has it.
  virtual Path get_image(const std::string& digest) = 0;
};

}  // namespace airlock::store
