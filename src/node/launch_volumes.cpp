// The part of Node that puts volumes into a guest's drives.
#include "base/os/files.h"
#include "base/units.h"
#include "node/node.h"

namespace airlock::node {

// A filesystem that is mounted in saved memory would write its old state over whatever disk its drive now
// has. So if a volume is to take such a drive, a scratch guest first unmounts it with the drive vacant, and
// is captured.
Task<LaunchSpec> Node::with_volumes(LaunchSpec launch_spec, VolumeMounts wanted, Path folder) {
  const VolumeMounts saved = std::exchange(launch_spec.volumes, wanted);
  launch_spec.volume_folder = folder;
  bool takes_mounted_drive = false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool was_mounted = i < saved.size() && !saved[i].is_vacant();
    if (was_mounted && wanted[i].is_same_read_only_copy(saved[i])) continue;
    if (was_mounted) launch_spec.to_unmount.push_back(i);
    if (!wanted[i].is_vacant()) launch_spec.to_mount.push_back(i);
    takes_mounted_drive = takes_mounted_drive || (was_mounted && !wanted[i].is_vacant());
  }
  if (!takes_mounted_drive) co_return launch_spec;

  LaunchSpec unmounting = launch_spec;
  for (const size_t index : std::exchange(unmounting.to_mount, {}))
    unmounting.volumes[index] = wanted[index].vacated();
  unmounting.stays_frozen = true;
  const Path unmounted = folder / "unmounted";
  co_await offload([&] { fs::create_directory(unmounted); });
  co_await with_scratch_guest(
      unmounting, [&](Guest& guest) { return guest.capture({unmounted}, Guest::AfterCapture::stay_paused); });
  launch_spec.to_unmount.clear();
  co_return launch_spec.restoring(unmounted);
}

void Node::lay_out_volumes(const LaunchSpec& launch_spec, const Path& folder) {
  for (size_t i = 0; i < launch_spec.volumes.size(); ++i) {
    const VolumeMount& mount = launch_spec.volumes[i];
    const Path file = folder / wire::volume_drive(i);
    if (mount.is_vacant()) {
      // A guest reads a drive's size only when it boots. Later, the VMM refuses what lies past the file's
      // end.
      make_sparse_file(file, launch_spec.how == StartedBy::boot ? kLargestVolumeMib * kMiB : kMiB);
      if (mount.read_only) fs::permissions(file, fs::perms(0444));
      continue;
    }
    const Path source = (launch_spec.volume_folder ? launch_spec.volume_folder : launch_spec.folder).value() /
                        file.filename();
    if (mount.read_only) {
      share_file(source, file);
    } else {
      const auto room = disk_.promise_clone_of(source);
      clone_file(source, file);
    }
  }
}

}  // namespace airlock::node
