#include "guest/boot.h"

#include <algorithm>

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

void mount_at(const Path& target, const char* type, const Path& source, unsigned long flags,
              const char* options = "") {
  fs::create_directories(target);
  check(::mount(source.c_str(), target.c_str(), type, flags, options), "mount {}", target.native());
}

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

struct Disks {
  Path image;
  Path modules;
  Path writable;
};

Disks find_disks() {
  constexpr size_t kSuperblock = 1024;
  constexpr size_t kErofsUuid = 48;
  std::string modules_uuid(wire::kModulesUuid);
  std::erase(modules_uuid, '-');

  Disks disks;
  for (const auto& entry : fs::directory_iterator("/sys/block")) {
    if (!entry.path().filename().native().starts_with("vd")) continue;
    const Path device = "/dev" / entry.path().filename();
    std::string block(128, '\0');
    check(::pread(open_file(device, O_RDONLY).get(), block.data(), block.size(), kSuperblock), "read {}",
          device.native());
    if (to_hex(block.substr(0, 4)) != "e2e1f5e0") {
      disks.writable = device;
    } else {
      (to_hex(block.substr(kErofsUuid, 16)) == modules_uuid ? disks.modules : disks.image) = device;
    }
  }
  if (disks.image.empty() || disks.modules.empty() || disks.writable.empty())
    fail(Code::internal, "a disk is missing");
  return disks;
}

Layers enter_root(const Disks& disks) {
  mount_at("/image", "erofs", disks.image, MS_RDONLY);
  // The disk is sparse, so its inode tables already read as zeros; writing them would only take up space.
  mount_at("/disk", "ext4", disks.writable, MS_NOATIME, "noinit_itable");
  fs::create_directories("/disk/upper");
  fs::create_directories("/disk/work");
  // Without redirect_dir, renaming a folder of the image fails with EXDEV.
  mount_at("/new", "overlay", "overlay", MS_NOATIME,
           "lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work,redirect_dir=on");
  Layers layers{
      Fd(check(::open_tree(AT_FDCWD, "/new", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "clone the root")),
      open_file("/image", O_PATH), open_file("/disk/upper", O_PATH)};
  for (const std::string kept : {"/dev", "/proc", "/sys"}) mount_at("/new" + kept, nullptr, kept, MS_MOVE);
  fs::current_path("/new");
  check(::mount(".", "/", nullptr, MS_MOVE, nullptr), "move the root");
  check(::chroot("."), "enter the root");
  fs::current_path("/");
  return layers;
}

void mount_the_rest(const Disks& disks) {
  mount_at(modules_folder(), "erofs", disks.modules, MS_RDONLY);
  mount_at("/dev/pts", "devpts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  mount_at("/dev/shm", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777");
  mount_at("/run", "tmpfs", "tmpfs", MS_NOSUID | MS_NODEV, "mode=755");
  mount_at("/sys/fs/cgroup", "cgroup2", "cgroup2", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  fs::create_directory("/run/lock");
  fs::permissions("/run/lock", fs::perms::all | fs::perms::sticky_bit);
  // What udev would have made.
  fs::create_symlink("/proc/self/fd", "/dev/fd");
  fs::create_symlink("/proc/self/fd/0", "/dev/stdin");
  fs::create_symlink("/proc/self/fd/1", "/dev/stdout");
  fs::create_symlink("/proc/self/fd/2", "/dev/stderr");
}

}  // namespace

bool root_is_initramfs() {
  struct statfs root{};
  return ::statfs("/", &root) == 0 && (root.f_type == RAMFS_MAGIC || root.f_type == TMPFS_MAGIC) &&
         ::access("/proc/self", F_OK) != 0;
}

Path modules_folder() {
  utsname system{};
  ::uname(&system);
  return Path("/lib/modules") / system.release;
}

Layers boot() {
  ::umask(022);
  mount_at("/dev", "devtmpfs", "devtmpfs", MS_NOSUID);
  mount_at("/proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  mount_at("/sys", "sysfs", "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  load_modules();
  const Disks disks = find_disks();
  Layers layers = enter_root(disks);
  mount_the_rest(disks);
  return layers;
}

}  // namespace airlock::guest
