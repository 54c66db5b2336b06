#include "guest/system/boot.h"

#include <algorithm>
#include <array>

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "guest/system/drives.h"
#include "guest/system/identity.h"
#include "guest/system/modules.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

// An overlay cannot hold another, so container engines get folders on the disk itself.
constexpr std::array kContainerStores{"/var/lib/docker", "/var/lib/containerd", "/var/lib/containers"};

void load_modules() {
  std::vector<Path> modules{fs::directory_iterator(Path("/") / wire::kBootModulesFolder), {}};
  std::ranges::sort(modules);
  for (const auto& module : modules) {
    const Fd file = open_file(module, O_RDONLY);
    // ENODEV is a driver for a CPU feature that this CPU lacks.
    if (::syscall(SYS_finit_module, file.get(), "", 0) != 0 && errno != ENODEV)
      check(-1, "load {}", module.native());
    fs::remove(module);
  }
}

// Returns the layers as an overlay's option `lowerdir` takes them. /image shows them without the sandbox's
// changes.
std::string mount_image(const Drives& drives) {
  if (!drives.contains(wire::layer_drive(1))) {
    mount_at("/image", "erofs", drives.at(wire::layer_drive(0)), MS_RDONLY);
    return "/image";
  }
  std::vector<std::string> top_first;
  for (size_t i = 0; drives.contains(wire::layer_drive(i)); ++i) {
    top_first.insert(top_first.begin(), fmt::format("/layers/{}", i));
    mount_at(top_first.front(), "erofs", drives.at(wire::layer_drive(i)), MS_RDONLY);
  }
  mount_at("/image", "overlay", "overlay", MS_RDONLY, "lowerdir=" + join(top_first, ":"));
  return join(top_first, ":");
}

Layers enter_root(const Drives& drives) {
  const std::string lower = "/names:" + mount_image(drives);
  mount_at("/names", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755");
  if_possible([] { fill_name_layer("/names", "/image"); });
  // The disk is sparse, so its inode tables already read as zeros; writing them would only take up space.
  mount_at("/disk", "ext4", drives.at(wire::kDiskDrive), MS_NOATIME, "noinit_itable");
  fs::create_directories("/disk/upper");
  fs::create_directories("/disk/work");
  // Without redirect_dir, renaming a folder of the image fails with EXDEV.
  mount_at("/new", "overlay", "overlay", MS_NOATIME,
           "lowerdir=" + lower + ",upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on");
  Layers layers{
      Fd(check(::open_tree(AT_FDCWD, "/new", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "clone the root")),
      open_file("/image", O_PATH),
      open_file("/disk/upper", O_PATH),
      open_file("/disk", O_PATH),
      open_file("/names", O_PATH),
      drives};
  switch_root("/new");
  return layers;
}

void copy_tree(const Path& from, const Path& to) {
  for (const auto& entry : fs::directory_iterator(from)) {
    const Path target = to / entry.path().filename();
    struct stat status{};
    check(::lstat(entry.path().c_str(), &status), "read {}", quote(target.native()));
    if (S_ISDIR(status.st_mode)) {
      fs::create_directory(target);
      copy_tree(entry, target);
    } else if (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) {
      fs::copy(entry, target, fs::copy_options::copy_symlinks);
    }
    if (::lchown(target.c_str(), status.st_uid, status.st_gid) == 0 && !S_ISLNK(status.st_mode))
      fs::permissions(target, fs::perms(status.st_mode & 07777));
  }
}

// It is empty at each boot, but for what the image has there: servers count on their folders.
void mount_run(const Layers& layers) {
  mount_at("/run", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755");
  if (const Path original = path_of(layers.image.get()) / "run";
      fs::is_directory(fs::symlink_status(original)))
    copy_tree(original, "/run");
  if (fs::create_directory("/run/lock")) fs::permissions("/run/lock", fs::perms::all | fs::perms::sticky_bit);
}

void mount_container_stores(const Layers& layers) {
  for (const Path store : kContainerStores) {
    if (!fs::is_directory(store.parent_path()) || (fs::exists(store) && !fs::is_empty(store))) continue;
    const Path source = path_of(layers.disk.get()) / store.filename();
    fs::create_directory(source);
    mount_at(store, nullptr, source, MS_BIND);
  }
}

void mount_the_rest(const Drives& drives, const Layers& layers) {
  if_possible([&] { mount_at(modules_folder(), "erofs", drives.at(wire::kModulesDrive), MS_RDONLY); });
  if_possible([&] { mount_run(layers); });
  if_possible([&] { mount_container_stores(layers); });
  mount_at("/dev/pts", "devpts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  mount_at("/dev/shm", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777");
  mount_at("/sys/fs/cgroup", "cgroup2", "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC);
}

}  // namespace

bool if_possible(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const std::exception& error) {
    report(error.what());
    return false;
  }
}

bool root_is_initramfs() {
  struct statfs root{};
  return ::statfs("/", &root) == 0 && (root.f_type == RAMFS_MAGIC || root.f_type == TMPFS_MAGIC) &&
         ::access("/proc/self", F_OK) != 0;
}

void mount_at(const Path& target, const char* type, const Path& source, unsigned long flags,
              const std::string& options) {
  fs::create_directories(target);
  check(::mount(source.c_str(), target.c_str(), type, flags, options.c_str()), "mount {}", target.native());
}

void switch_root(const Path& root) {
  // A mount cannot be moved out of one that is shared.
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  for (const std::string kept : {"dev", "proc", "sys"}) mount_at(root / kept, nullptr, "/" + kept, MS_MOVE);
  fs::current_path(root);
  check(::mount(".", "/", nullptr, MS_MOVE, nullptr), "move the root");
  check(::chroot("."), "enter the root");
  fs::current_path("/");
}

std::vector<Path> own_mount_points() {
  std::vector<Path> points{"/dev", "/proc", "/sys", "/run", modules_folder()};
  points.insert(points.end(), kContainerStores.begin(), kContainerStores.end());
  std::error_code no_such_place;
  for (Path& point : points) point = fs::weakly_canonical(point, no_such_place);
  return points;
}

Layers boot() {
  ::umask(022);
  mount_at("/dev", "devtmpfs", "devtmpfs", MS_NOSUID);
  mount_at("/proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  mount_at("/sys", "sysfs", "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  load_modules();
  const Drives drives = find_drives();
  Layers layers = enter_root(drives);
  mount_the_rest(drives, layers);
  return layers;
}

}  // namespace airlock::guest
