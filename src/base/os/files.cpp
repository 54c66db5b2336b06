#include "base/os/files.h"

#include <algorithm>
#include <vector>

#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/sparse_reader.h"
#include "base/random.h"

namespace airlock {
namespace {

void copy_data(int from, int to, const Path& name) {
  SparseReader reader(from);
  check(::ftruncate(to, static_cast<off_t>(reader.size())), "size {}", name.native());
  while (const auto run = reader.next()) write_all_at(to, run->bytes, static_cast<off_t>(run->offset));
}

}  // namespace

std::string read_file(const Path& path, size_t limit) {
  return read_all(open_file(path, O_RDONLY).get(), limit);
}

std::optional<std::string> read_file_if_present(const Path& path) {
  try {
    return read_file(path);
  } catch (const Error& error) {
    if (error.system_error() != ENOENT) throw;
    return std::nullopt;
  }
}

void write_file(const Path& path, std::string_view bytes, mode_t mode) {
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
  try {
    write_all(file.get(), bytes);
  } catch (const Error& error) {
    fail_system(error.system_error(), "write " + path.native());
  }
}

void replace_file(const Path& path, std::string_view bytes, mode_t mode) {
  const Path draft = path.native() + "." + random_id();
  ScopeExit discard([&] { ::unlink(draft.c_str()); });
  write_file(draft, bytes, mode);
  check(::chmod(draft.c_str(), mode), "set the mode of {}", path.native());
  sync_path(draft);
  check(::rename(draft.c_str(), path.c_str()), "replace {}", path.native());
  discard.dismiss();
  sync_path(path.parent_path());
}

void sync_path(const Path& path) {
  check(::fsync(open_file(path, O_RDONLY).get()), "flush {}", path.native());
}

void sync_folder(const Path& folder) {
  for (const auto& entry : fs::recursive_directory_iterator(folder)) sync_path(entry.path());
  sync_path(folder);
}

void publish_folder(const Path& from, const Path& to) {
  sync_folder(from);
  check(::rename(from.c_str(), to.c_str()), "publish {}", to.native());
  sync_path(to.parent_path());
}

bool is_file_at(const Path& path, int file) {
  struct stat named{};
  struct stat opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(file, &opened) == 0 && named.st_dev == opened.st_dev &&
         named.st_ino == opened.st_ino;
}

Fd open_untrusted_file(const Path& path) {
  const Fd handle = open_file(path, O_PATH | O_NOFOLLOW);
  struct stat status{};
  check(::fstat(handle.get(), &status), "examine {}", path.native());
  if (!S_ISREG(status.st_mode)) fail(Code::bad_peer, "{} is not a regular file", path.native());
  return open_file(path_of(handle.get()), O_RDONLY);
}

void clone_file(int from, const Path& to) {
  const Fd target = open_file(to, O_WRONLY | O_CREAT | O_EXCL);
  ScopeExit discard([&] { ::unlink(to.c_str()); });
  if (::ioctl(target.get(), FICLONE, from) != 0) copy_data(from, target.get(), to);
  discard.dismiss();
}

void clone_file(const Path& from, const Path& to) { clone_file(open_file(from, O_RDONLY).get(), to); }

bool supports_reflinks(const Path& folder) {
  const Fd source(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  const Fd target(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  return source && target && ::write(source.get(), "x", 1) == 1 &&
         ::ioctl(target.get(), FICLONE, source.get()) == 0;
}

void share_file(const Path& from, const Path& to) {
  if (::link(from.c_str(), to.c_str()) == 0) return;
  if (errno != EXDEV && errno != EPERM && errno != EMLINK) check(-1, "link {}", from.native());
  clone_file(from, to);
  fs::permissions(to, fs::status(from).permissions());
}

void share_files(const Path& from, const Path& to) {
  for (const auto& entry : fs::directory_iterator(from)) share_file(entry, to / entry.path().filename());
}

uint64_t allocated_bytes(const Path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_blocks * 512 : 0;
}

void make_sparse_file(const Path& path, uint64_t size) {
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_EXCL);
  check(::ftruncate(file.get(), static_cast<off_t>(size)), "size {}", path.native());
}

void remove_tree(const Path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error) return;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    if (fs::is_directory(entry.symlink_status())) fs::permissions(entry, fs::perms::owner_all);
  }
  fs::remove_all(path);
}

std::optional<Fd> try_lock_file(const Path& path) {
  Fd file = open_file(path, O_RDWR | O_CREAT);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) check(-1, "lock {}", path.native());
  return std::nullopt;
}

Fd lock_file(const Path& path) {
  Fd file = open_file(path, O_RDWR | O_CREAT);
  check(::flock(file.get(), LOCK_EX), "lock {}", path.native());
  return file;
}

OwnedFolder OwnedFolder::create(Path path) {
  check(::mkdir(path.c_str(), 0700), "create {}", path.native());
  return OwnedFolder(std::move(path));
}

OwnedFolder OwnedFolder::temporary(const Path& parent) { return create(parent / random_id()); }

OwnedFolder::~OwnedFolder() {
  if (path_.empty()) return;
  try {
    remove_tree(path_);
  } catch (const std::exception& error) {
    report(error.what());
  }
}

}  // namespace airlock
