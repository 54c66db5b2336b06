#include "store/artifacts/s3/bucket_cache.h"

#include <sys/stat.h>

#include "base/units.h"

namespace airlock::store {
namespace {

std::vector<Path> paths_in(const Path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), {}};
}

void note_use(const Path& entry) { fs::last_write_time(entry, fs::file_time_type::clock::now()); }

std::string inode_name(const Path& file) {
  struct stat status{};
  check(::stat(file.c_str(), &status), "examine {}", file.native());
  return std::to_string(status.st_ino);
}

}  // namespace

BucketCache::BucketCache(Layout layout) : layout_(std::move(layout)) {
  const std::string boot = read_file("/proc/sys/kernel/random/boot_id");
  if (read_file_if_present(layout_.bucket_cache() / "boot-id") == boot) return;
  remove_tree(layout_.bucket_cache());
  for (const Path& folder : {snapshots(), files()}) fs::create_directories(folder);
  write_file(layout_.bucket_cache() / "boot-id", boot);
}

bool BucketCache::link_snapshot(const std::string& pack, const Path& into) {
  const std::scoped_lock lock(mutex_);
  if (!fs::exists(snapshots() / pack)) return false;
  share_files(snapshots() / pack, into);
  note_use(snapshots() / pack);
  return true;
}

void BucketCache::add_snapshot(const std::string& pack, const Path& folder,
                               const std::vector<std::string>& names) {
  const auto draft = OwnedFolder::temporary(layout_.daemon_scratch());
  for (const auto& name : names) share_file(folder / name, draft.path() / name);
  const std::scoped_lock lock(mutex_);
  if (!fs::exists(snapshots() / pack)) fs::rename(draft.path(), snapshots() / pack);
}

void BucketCache::drop_snapshot(const std::string& pack) {
  const auto bin = OwnedFolder::temporary(layout_.daemon_scratch());
  const std::scoped_lock lock(mutex_);
  if (fs::exists(snapshots() / pack)) fs::rename(snapshots() / pack, bin.path() / pack);
}

bool BucketCache::link_file(const std::string& digest, const Path& to) {
  const std::scoped_lock lock(mutex_);
  const auto copies = paths_in(files() / digest);
  if (copies.empty()) return false;
  share_file(copies.front(), to);
  note_use(files() / digest);
  return true;
}

void BucketCache::add_file(const std::string& digest, const Path& file) {
  const std::scoped_lock lock(mutex_);
  const Path link = files() / digest / inode_name(file);
  fs::create_directory(link.parent_path());
  // A file on another filesystem is simply not cached.
  std::error_code ignored;
  fs::create_hard_link(file, link, ignored);
}

std::string BucketCache::digest_of(const Path& file, std::string (*compute)(const Path&)) {
  const std::string inode = inode_name(file);
  for (const Path& entry : paths_in(files())) {
    std::error_code missing;
    if (fs::equivalent(entry / inode, file, missing)) return entry.filename();
  }
  std::string digest = compute(file);
  add_file(digest, file);
  return digest;
}

void BucketCache::evict(Duration unused_for) {
  const auto bin = OwnedFolder::temporary(layout_.daemon_scratch());
  const std::scoped_lock lock(mutex_);
  for (const Path& folder : {snapshots(), files()}) {
    for (const Path& entry : paths_in(folder)) {
      // A running guest links to the memory that it was restored from, and its next upload is a difference
      // from that.
      const bool is_linked = std::ranges::any_of(
          paths_in(entry), [](const Path& file) { return fs::hard_link_count(file) > 1; });
      if (!is_linked && fs::file_time_type::clock::now() - fs::last_write_time(entry) >= unused_for)
        fs::rename(entry, bin.path() / entry.filename());
    }
  }
}

}  // namespace airlock::store
