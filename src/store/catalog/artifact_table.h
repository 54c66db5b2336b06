// What a cluster's bucket holds, and what of it is still needed. Calls block.
//
// An artifact is a folder of files, which is made of packs. Rows of the catalog use artifacts, and artifacts
// use packs.
#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "store/catalog/database.h"

namespace airlock::store {

// An empty project is for what all projects share: the kernel, and the base template's image and boot
// snapshots.
struct PackName {
  std::string project;
  std::string id;
};
BOOST_DESCRIBE_STRUCT(PackName, (), (project, id))

// A file that never changes, and that many snapshots have.
struct StoredFile {
  std::string digest;
  PackName pack;
};
BOOST_DESCRIBE_STRUCT(StoredFile, (), (digest, pack))

struct Artifact {
  std::string id;
  std::string project;
  std::vector<PackName>
      chain;  // Each has the pages of its own files that differ from what those before it give.
  std::map<std::string, StoredFile> files;  // The others, by name.
};
BOOST_DESCRIBE_STRUCT(Artifact, (), (id, project, chain, files))

class ArtifactTable {
 public:
  explicit ArtifactTable(Database& database) : database_(database) {}

  // Call it before the upload, so that the pack is collected even if this host dies meanwhile.
  void begin_pack(const PackName& pack);
  // Does nothing if there is one with that id. `digest` is for an artifact that is a single file. Throws if
  // one of its packs has been collected.
  void add(const Artifact& artifact, const std::optional<std::string>& digest = {});
  // Finding an artifact counts as a use of it.
  std::optional<Artifact> find(const std::string& id);
  std::optional<Artifact> find_by_digest(const std::string& digest);

  // Forgets the artifacts that have been unused for so long. Returns the packs that none needs, which can
  // never be used again.
  std::vector<PackName> condemn_unused(Duration unused_for);
  // Call it once the pack has gone from the bucket.
  void forget_pack(const PackName& pack);

 private:
  Database& database_;
};

}  // namespace airlock::store
