// What makes a folder of captured files a snapshot. docs/formats.md describes it. All of this blocks.
#pragma once

#include "base/os/fd.h"
#include "model/snapshot.h"

namespace airlock::store {

inline constexpr int kManifestVersion = 1;
inline constexpr const char* kManifestFile = "manifest.json";

struct SavedFile {
  uint64_t bytes = 0;
  std::optional<std::string> checksum;  // For those that are the snapshot's own.
};
BOOST_DESCRIBE_STRUCT(SavedFile, (), (bytes, checksum))

struct Manifest {
  int version = 0;
  MachineSpec maker;
  std::map<std::string, SavedFile> files;
};
BOOST_DESCRIBE_STRUCT(Manifest, (), (version, maker, files))

// Writes the manifest, and flushes the whole folder to the disk.
void seal_snapshot(const Path& folder, const MachineSpec& maker, const std::vector<std::string>& own_files);

// Takes files out of a folder of links to a snapshot. The snapshot itself keeps them.
void drop_files(const Path& folder, const std::vector<std::string>& names);

// Reading all of a guest's memory and disk would cost more than restoring it. So `quick` trusts a large file
// that nothing has written to since it was sealed, which misses only decay within the disk itself.
enum class VerifyLevel : uint8_t { quick, full };

// Throws snapshot_damaged or snapshot_incompatible, with the reason.
Manifest verify_snapshot(const Path& folder, VerifyLevel verify_level);
// The same for a folder that has only the manifest and the files with checksums.
Manifest verify_own_files(const Path& folder, VerifyLevel verify_level);
// Throws snapshot_incompatible unless this Airlock knows the version that a manifest's JSON has.
Manifest read_manifest(const json::value& value);

}  // namespace airlock::store
