#include "store/storage.h"

#include <algorithm>

#include <linux/loop.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/units.h"

namespace airlock::store {
namespace {

constexpr uint64_t kLeastPoolBytes = kGiB;

dev_t device_of(const Path& path) {
  struct stat status{};
  check(::stat(path.c_str(), &status), "examine {}", path.native());
  return status.st_dev;
}

// Without this, every page would be cached twice. Not every filesystem allows it.
void bypass_cache(dev_t loop) {
  std::error_code missing;
  const Path name =
      fs::read_symlink(fmt::format("/sys/dev/block/{}:{}", major(loop), minor(loop)), missing).filename();
  const Fd device(::open(("/dev" / name).c_str(), O_RDWR | O_CLOEXEC));
  ::ioctl(device.get(), LOOP_SET_DIRECT_IO, 1);
}

// mount(8) takes the loop device that the image already has, if any, so all namespaces see one filesystem.
void mount_image(const Path& image, const Path& folder) {
  check(::unshare(CLONE_NEWNS), "make a mount namespace for the storage pool, which only root can");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts private");
  // Without `discard`, which would make holes of blocks that the pool can hand out again. See disk/space.h.
  run_tool({"mount", "--no-mtab", "--types", "xfs", "--options", "loop,noatime", image, folder});
  bypass_cache(device_of(folder));
  fs::permissions(folder, fs::perms::owner_all);
}

void make_pool(const Layout& layout, uint64_t bytes) {
  if (bytes < kLeastPoolBytes) fail(Code::invalid_request, "a storage pool needs at least 1G");
  const Path draft = layout.storage_pool().native() + ".new";
  const auto trial = OwnedFolder::temporary(layout.home());
  const ScopeExit discard([&] { ::unlink(draft.c_str()); });
  fs::remove(draft);
  make_sparse_file(draft, bytes / kMiB * kMiB);
  run_tool({"mkfs.xfs", "-q", "-m", "reflink=1", "-s", "size=4096", draft});
  // A kernel without XFS, or a container without loop devices, shows only now.
  mount_image(draft, trial.path());
  check(::umount(trial.path().c_str()), "unmount the new storage pool");
  sync_path(draft);
  fs::rename(draft, layout.storage_pool());
  sync_path(layout.home());
}

void choose_storage(const Layout& layout, const StorageOptions& options) {
  if (options.pool_mib) return make_pool(layout, *options.pool_mib * kMiB);
  if (options.no_pool || ::geteuid() != 0 || supports_reflinks(layout.home())) return;
  try {
    make_pool(layout, fs::space(layout.home()).available / 10 * 9);
  } catch (const Error& error) {
    report(
        fmt::format("airlock: disks will be copied, since no storage pool could be made: {}", error.what()));
  }
}

void mount_pool_locked(const Layout& layout) {
  fs::create_directory(layout.data());
  if (device_of(layout.data()) == device_of(layout.home())) mount_image(layout.storage_pool(), layout.data());
}

}  // namespace

void open_storage(const Layout& layout, const StorageOptions& options) {
  create_home(layout.home());
  const Fd lock = lock_file(layout.storage_lock());
  if (!fs::exists(layout.data()) && !fs::exists(layout.storage_pool())) choose_storage(layout, options);
  const bool pooled = fs::exists(layout.storage_pool());
  if (pooled ? options.no_pool || options.pool_mib.value_or(0) * kMiB > fs::file_size(layout.storage_pool())
             : options.pool_mib.has_value()) {
    fail(Code::wrong_state,
         "{} already has its storage, which cannot be changed: to use other storage options, choose a new "
         "AIRLOCK_HOME",
         layout.home().native());
  }
  if (pooled) mount_pool_locked(layout);
  space_of(layout).adjust_pool();
  layout.create_folders();
}

void mount_storage_pool(const Layout& layout) {
  if (!fs::exists(layout.storage_pool())) return;
  const Fd lock = lock_file(layout.storage_lock());
  mount_pool_locked(layout);
}

std::optional<Path> pool_image(const Layout& layout) {
  return fs::exists(layout.storage_pool()) ? std::optional(layout.storage_pool()) : std::nullopt;
}

}  // namespace airlock::store
