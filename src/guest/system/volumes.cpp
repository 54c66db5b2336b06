#include "guest/system/volumes.h"

#include <csignal>
#include <thread>

#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "guest/system/boot.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

constexpr Duration kUnmountTimeout = 30s;
// FIFREEZE of <linux/fs.h>, which cannot be included beside <sys/mount.h>.
constexpr unsigned long kFreezeFilesystem = _IOWR('X', 119, int);

// With `option`, only the mounts that have it.
std::vector<Path> mount_points_of(const Path& device, const char* option = nullptr) {
  const std::unique_ptr<FILE, decltype(&::endmntent)> table(::setmntent("/proc/self/mounts", "re"),
                                                            ::endmntent);
  if (!table) check(-1, "list the mounts");
  std::vector<Path> points;
  while (const mntent* entry = ::getmntent(table.get())) {
    if (entry->mnt_fsname == device && (option == nullptr || ::hasmntopt(entry, option) != nullptr))
      points.emplace_back(entry->mnt_dir);
  }
  return points;
}

// By its folders, its open or mapped files, or a mount in a namespace of its own.
bool uses_device(pid_t process, dev_t device) {
  const Path folder = fmt::format("/proc/{}", process);
  std::vector<Path> links{fs::directory_iterator(folder / "fd"), {}};
  links.insert(links.end(), {folder / "cwd", folder / "root"});
  const auto is_on_device = [&](const Path& link) {
    struct stat status{};
    return ::stat(link.c_str(), &status) == 0 && status.st_dev == device;
  };
  return std::ranges::any_of(links, is_on_device) ||
         contains(read_process_file(process, "maps"),
                  fmt::format(" {:02x}:{:02x} ", major(device), minor(device))) ||
         contains(read_process_file(process, "mountinfo"),
                  fmt::format(" {}:{} ", major(device), minor(device)));
}

void kill_users_of(const Path& device) {
  struct stat status{};
  check(::stat(device.c_str(), &status), "examine {}", device.native());
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const pid_t process = parse_integer<pid_t>(entry.path().filename().native()).value_or(1);
    // A process that is ending has files that cannot be read.
    if (process != 1 && process != ::getpid())
      if_possible([&] {
        if (uses_device(process, status.st_rdev)) ::kill(process, SIGKILL);
      });
  }
}

}  // namespace

void mount_volume(const Drives& drives, const wire::MountVolume& request) {
  const Path& device = drives.at(request.drive);
  try {
    // The disk is sparse, so its inode tables already read as zeros.
    mount_at(request.path, "ext4", device, MS_NOATIME | (request.read_only ? MS_RDONLY : 0),
             "noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro");
  } catch (const std::exception& error) {
    // The kernel reads a drive's size only when it boots.
    if (const auto bytes = ::lseek(open_file(device, O_RDONLY).get(), 0, SEEK_END);
        std::cmp_less(bytes, request.bytes))
      fail(Code::file_error,
           "the volume for {} is larger than the one that the snapshot's sandbox booted with: use --cold",
           quote(request.path));
    fail(Code::file_error, "cannot attach the volume at {}: {}", quote(request.path), error.what());
  }
}

void unmount_volume(const Path& device) {
  // This fails only for a mount that was under an earlier one, and has gone with it.
  for (const Path& point : mount_points_of(device)) ::umount2(point.c_str(), MNT_DETACH);
  // A block device cannot be opened exclusively while a filesystem has it.
  for (const auto begun = SteadyClock::now(); !Fd(::open(device.c_str(), O_RDONLY | O_EXCL | O_CLOEXEC));) {
    if (errno != EBUSY) check(-1, "open {}", device.native());
    if (elapsed_since(begun) > kUnmountTimeout)
      fail(Code::file_error,
           "the snapshot's guest does not let go of a volume that it had mounted: --cold boots its disk "
           "alone");
    kill_users_of(device);
    std::this_thread::sleep_for(20ms);
  }
}

std::vector<Fd> open_writable_volumes(const Drives& drives) {
  std::vector<Fd> folders;
  for (size_t i = 0; drives.contains(wire::volume_drive(i)); ++i) {
    const Path& device = drives.at(wire::volume_drive(i));
    struct stat drive{};
    if (::stat(device.c_str(), &drive) != 0) continue;
    for (const Path& point : mount_points_of(device, "rw")) {
      // Another mount may hide it.
      struct stat status{};
      if (::stat(point.c_str(), &status) != 0 || status.st_dev != drive.st_rdev) continue;
      folders.push_back(open_file(point, O_RDONLY));
      break;
    }
  }
  return folders;
}

void close_volumes(const Drives& drives) {
  ::sync();
  for (const Fd& folder : open_writable_volumes(drives)) {
    // EBUSY is for one that is frozen already.
    if (::ioctl(folder.get(), kFreezeFilesystem, 0) != 0 && errno != EBUSY) check(-1, "write out a volume");
  }
}

}  // namespace airlock::guest
