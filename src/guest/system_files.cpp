#include "guest/system_files.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"

namespace airlock::guest {

void put_file(const Path& path, std::string_view content, mode_t mode) {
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

StringMap xattrs_of(const Path& path) {
  static std::string buffer(XATTR_SIZE_MAX, '\0');
  const auto filled = [&](ssize_t size) {
    if (size < 0 && (errno == ENOTSUP || errno == ENODATA)) return std::string();
    return buffer.substr(0, check(size, "read the attributes of {}", quote(path.filename().native())));
  };
  StringMap xattrs;
  const std::string names = filled(::llistxattr(path.c_str(), buffer.data(), buffer.size()));
  for (const auto part : split(names, '\0')) {
    const std::string name(part);
    if (!name.empty())
      xattrs[name] = filled(::lgetxattr(path.c_str(), name.c_str(), buffer.data(), buffer.size()));
  }
  return xattrs;
}

}  // namespace airlock::guest
