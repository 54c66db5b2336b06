#include "guest/system/system_files.h"

#include <utility>

#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/files.h"

namespace airlock::guest {
namespace {

// Whether one write to a block that the file already has would leave what a new file would.
bool can_overwrite(const Path& path, size_t size, mode_t mode) {
  struct stat old{};
  return ::lstat(path.c_str(), &old) == 0 && old.st_mode == (S_IFREG | mode) && old.st_uid == 0 &&
         old.st_nlink == 1 && old.st_size > 0 && std::cmp_less_equal(old.st_size, size) &&
         std::cmp_less_equal(size, old.st_blksize);
}

}  // namespace

void put_file(const Path& path, std::string_view content, mode_t mode) {
  // A sandbox's first command comes here for its shared environment, and the kernel's code for a create and a
  // rename costs an emulator 2 MiB.
  if (can_overwrite(path, content.size(), mode)) return write_all(open_file(path, O_WRONLY).get(), content);
  const Path draft = path.native() + ".airlock";
  const ScopeExit discard([&] { ::unlink(draft.c_str()); });
  fs::create_directories(path.parent_path());
  write_file(draft, content, mode);
  fs::rename(draft, path);
}

std::string text_in(const Path& tree, const Path& path) {
  const Path file = tree / path.relative_path();
  return fs::is_regular_file(fs::symlink_status(file)) ? read_file(file) : "";
}

}  // namespace airlock::guest
