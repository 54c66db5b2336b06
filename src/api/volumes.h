// Volumes, and their mounts in a sandbox.
#pragma once

#include "api/common.h"
#include "model/volume.h"

namespace airlock::api {

// {"required": ["name"]}
struct CreateVolume {
  std::string name;  // A name works wherever the id does.
  StringMap labels;
  // The most that the volume can hold. It takes up only what is written. {"minimum": 16, "maximum": 2097152,
  // "default": 10240}
  std::optional<uint64_t> size_mib;
  std::optional<std::string> source;  // The id or name of a volume to clone, which gives the size too.
};
BOOST_DESCRIBE_STRUCT(CreateVolume, (), (name, labels, size_mib, source))

struct Volume {
  std::string id;
  std::string name;
  StringMap labels;
  Time created_at;
  uint64_t size_mib = 0;
  std::optional<std::string> source;  // The id of the volume that it is a clone of.
  std::optional<std::string> writer;  // The id of the sandbox that has it attached for writing.
  // When its content was last stored apart from its writer. Null for a fork's clone that has not been stored
  // yet.
  std::optional<Time> saved_at;
  std::optional<std::string> damage;  // Why it may lack what its last writer wrote.
};
BOOST_DESCRIBE_STRUCT(Volume, (), (id, name, labels, created_at, size_mib, source, writer, saved_at, damage))

// {"required": ["volume", "path"]}
struct MountVolume {
  std::string volume;  // The volume's id or name.
  std::string path;    // An absolute path in the sandbox.
  // Any number of sandboxes can read a volume, each as it was when that sandbox was made. Only one can write
  // it.
  bool read_only = false;
};
BOOST_DESCRIBE_STRUCT(MountVolume, (), (volume, path, read_only))

struct MountedVolume {
  std::string id;
  std::string name;
  std::string path;
  bool read_only = false;
};
BOOST_DESCRIBE_STRUCT(MountedVolume, (), (id, name, path, read_only))

inline std::vector<MountedVolume> views_of(const VolumeMounts& drives) {
  std::vector<MountedVolume> views;
  for (const VolumeMount& mount : drives) {
    if (!mount.is_vacant()) views.push_back({mount.volume, mount.name, mount.path, mount.read_only});
  }
  return views;
}

}  // namespace airlock::api
