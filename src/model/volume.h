// A stored volume, and its place in a sandbox. docs/formats.md has the rules for stored records.
//
// A volume's content is a series of versions, each a disk that never changes. A reader shares the latest one.
// The writer gets a clone of it, which becomes the next version when the writer is removed, or a reader needs
// it.
#pragma once

#include "base/json.h"

namespace airlock {

// Each is a drive of the guest.
inline constexpr size_t kMostVolumes = 4;
inline constexpr uint64_t kDefaultVolumeMib = uint64_t{10} << 10;
inline constexpr uint64_t kLeastVolumeMib = 16;
inline constexpr uint64_t kLargestVolumeMib = uint64_t{2} << 20;

struct VolumeRecord {
  std::string project;
  std::string id;
  std::string name;
  StringMap labels;
  int64_t created_at = 0;
  uint64_t size_mib = 0;
  std::optional<std::string> source;  // The volume that it is a clone of.
  std::optional<std::string> writer;  // A sandbox's id.
  // The id of its latest version in the artifact store. The clone that a fork makes has none until it is
  // first saved.
  std::string version;
  int64_t saved_at = 0;
  std::string saved_from;             // The same text means that the writer's clone has not changed since.
  std::optional<std::string> damage;  // Why that version may lack what the writer wrote.
};
BOOST_DESCRIBE_STRUCT(VolumeRecord, (),
                      (project, id, name, labels, created_at, size_mib, source, writer, version, saved_at,
                       saved_from, damage))

// One of a guest's drives for volumes. A snapshot keeps the drives and not the volumes, so a drive can be
// vacant.
struct VolumeMount {
  bool is_vacant() const { return volume.empty(); }
  bool is_written() const { return !is_vacant() && !read_only; }
  // The same drive, without its volume.
  VolumeMount vacated() const { return {.read_only = read_only}; }
  // Whether a guest that has `other` mounted has just what this would give it.
  bool is_same_read_only_copy(const VolumeMount& other) const {
    return read_only && other.read_only && !is_vacant() &&
           std::tie(version, path) == std::tie(other.version, other.path);
  }

  std::string volume;  // Its id.
  std::string name;
  std::string path;
  bool read_only = false;
  uint64_t size_mib = 0;
  std::string version;  // The one that was attached.
  std::optional<std::string>
      source;  // For a fork's child: the volume that this one is made from, with the sandbox.
};
BOOST_DESCRIBE_STRUCT(VolumeMount, (), (volume, name, path, read_only, size_mib, version, source))

// In the order of the guest's drives.
using VolumeMounts = std::vector<VolumeMount>;

bool writes_volumes(const VolumeMounts& mounts);
// Gives each path its normal form. Throws invalid_request unless one sandbox can have all these.
void validate_mounts(VolumeMounts& mounts);
// The drives for a guest that is to boot. The writable ones come first, so that fewer boot snapshots are
// needed.
VolumeMounts in_new_drives(VolumeMounts mounts);
// The drives for a guest whose memory was saved with the drives `saved`. Throws invalid_request if it has too
// few.
VolumeMounts in_saved_drives(const VolumeMounts& mounts, const VolumeMounts& saved);
// The drives of a fork's child, which has a new volume in place of each that its parent writes.
VolumeMounts cloned_for(const std::string& child, VolumeMounts mounts);

}  // namespace airlock
