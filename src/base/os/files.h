// Whole files and folders. All of this blocks: on an event loop, wrap it in offload().
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os/fd.h"

namespace airlock {

namespace fs = std::filesystem;

std::string read_file(const Path& path, size_t limit = size_t{256} << 20);
std::optional<std::string> read_file_if_present(const Path& path);

// Writes in place, as /proc and /sys need.
void write_file(const Path& path, std::string_view bytes, mode_t mode = 0600);
// Readers see the old content or the new, also after a crash.
void replace_file(const Path& path, std::string_view bytes, mode_t mode = 0600);

// Flushes a file, or a folder's entries, to the disk.
void sync_path(const Path& path);
// Flushes a folder and the files in it.
void sync_folder(const Path& folder);
// The same, and then renames it durably.
void publish_folder(const Path& from, const Path& to);

// Whether the open file is still the one that has this name.
bool is_file_at(const Path& path, int file);

// Opens a regular file that something hostile may have replaced with a link, a pipe or a device.
Fd open_untrusted_file(const Path& path);

// Makes `to` a reflink of `from`, or a copy that keeps holes where the filesystem has no reflinks.
void clone_file(int from, const Path& to);
void clone_file(const Path& from, const Path& to);
bool supports_reflinks(const Path& folder);
// For immutable files: a hard link, or a clone across filesystems.
void share_file(const Path& from, const Path& to);
// The same for each file of a folder.
void share_files(const Path& from, const Path& to);
// What a file takes up, without its holes. 0 if there is none.
uint64_t allocated_bytes(const Path& path);
void make_sparse_file(const Path& path, uint64_t size);

// Also removes folders whose mode forbids it, as a hostile program of our own uid may have left them.
void remove_tree(const Path& path);

// Takes an exclusive lock that lasts as long as the descriptor. Empty if someone else holds it.
std::optional<Fd> try_lock_file(const Path& path);
Fd lock_file(const Path& path);

// Owns a folder, and removes it with all that it holds unless it is kept.
class OwnedFolder {
 public:
  static OwnedFolder create(Path path);
  // Creates a folder with a random name in `parent`.
  static OwnedFolder temporary(const Path& parent);

  OwnedFolder(OwnedFolder&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  OwnedFolder& operator=(OwnedFolder&&) = delete;
  ~OwnedFolder();

  const Path& path() const { return path_; }
  void keep() { path_.clear(); }

 private:
  explicit OwnedFolder(Path path) : path_(std::move(path)) {}
  Path path_;
};

}  // namespace airlock
