#include "model/volume.h"

#include <algorithm>

#include "base/os/fd.h"
#include "base/random.h"
#include "base/text.h"
#include "model/validation.h"

namespace airlock {
namespace {

bool is_within(const Path& path, const Path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

std::string normal_mount_path(const std::string& given) {
  validate_c_string("a volume's path", given);
  Path path = Path(given).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (!path.is_absolute() || !path.has_relative_path() || given.size() > 1024)
    fail(Code::invalid_request,
         "a volume cannot be mounted at {}: give an absolute path other than /, of up to 1024 bytes",
         quote(given));
  for (const char* reserved : {"/dev", "/proc", "/sys"}) {
    if (is_within(path, reserved)) fail(Code::invalid_request, "a volume cannot be mounted in {}", reserved);
  }
  return path;
}

}  // namespace

bool writes_volumes(const VolumeMounts& mounts) {
  return std::ranges::any_of(mounts, &VolumeMount::is_written);
}

void validate_mounts(VolumeMounts& mounts) {
  if (mounts.size() > kMostVolumes)
    fail(Code::invalid_request, "a sandbox can have at most {} volumes", kMostVolumes);
  for (size_t i = 0; i < mounts.size(); ++i) {
    VolumeMount& mount = mounts[i];
    mount.path = normal_mount_path(mount.path);
    for (const VolumeMount& other : std::span(mounts).first(i)) {
      if (other.volume == mount.volume)
        fail(Code::invalid_request, "the volume {} is given twice, and a sandbox can mount it only once",
             quote(mount.name));
      if (is_within(mount.path, other.path) || is_within(other.path, mount.path))
        fail(Code::invalid_request,
             "volumes cannot be mounted at both {} and {}, since one would be inside the other",
             quote(other.path), quote(mount.path));
    }
  }
}

VolumeMounts in_new_drives(VolumeMounts mounts) {
  std::erase_if(mounts, std::mem_fn(&VolumeMount::is_vacant));
  std::ranges::sort(mounts, {},
                    [](const VolumeMount& mount) { return std::tie(mount.read_only, mount.path); });
  return mounts;
}

VolumeMounts in_saved_drives(const VolumeMounts& mounts, const VolumeMounts& saved) {
  VolumeMounts left = in_new_drives(mounts);
  VolumeMounts drives;
  std::ranges::transform(saved, std::back_inserter(drives), &VolumeMount::vacated);
  // First, each volume goes back to the drive that it had.
  for (const bool takes_any : {false, true}) {
    for (size_t i = 0; i < drives.size(); ++i) {
      const auto found = std::ranges::find_if(left, [&](const VolumeMount& mount) {
        return mount.read_only == saved[i].read_only && (takes_any || mount.volume == saved[i].volume);
      });
      if (!drives[i].is_vacant() || found == left.end()) continue;
      drives[i] = *found;
      left.erase(found);
    }
  }
  if (!left.empty()) {
    fail(Code::invalid_request,
         "the snapshot's memory has no drive for the volume {}, since its sandbox had fewer {} volumes: "
         "--cold boots "
         "its disk alone, with any volumes",
         quote(left.front().name), left.front().read_only ? "read-only" : "writable");
  }
  return drives;
}

VolumeMounts cloned_for(const std::string& child, VolumeMounts mounts) {
  for (VolumeMount& mount : mounts) {
    if (!mount.is_written()) continue;
    // A grandchild's has its own id in place of its parent's.
    if (mount.source) mount.name.erase(mount.name.rfind('-'));
    mount.name += "-" + child;
    mount.source = std::exchange(mount.volume, random_id(kVolumeIdPrefix));
    mount.version.clear();
  }
  return mounts;
}

}  // namespace airlock
