#include "base/os/xattrs.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock {

Xattrs xattrs_of(const Path& path) {
  thread_local std::string buffer(XATTR_SIZE_MAX, '\0');
  const auto filled = [&](ssize_t size) {
    if (size < 0 && (errno == ENOTSUP || errno == ENODATA)) return std::string();
    return buffer.substr(0, check(size, "read the attributes of {}", quote(path.filename().native())));
  };
  Xattrs xattrs;
  const std::string names = filled(::llistxattr(path.c_str(), buffer.data(), buffer.size()));
  for (const auto part : split(names, '\0')) {
    const std::string name(part);
    if (!name.empty())
      xattrs[name] = filled(::lgetxattr(path.c_str(), name.c_str(), buffer.data(), buffer.size()));
  }
  return xattrs;
}

void set_xattrs(int file, const Xattrs& xattrs) {
  for (const auto& [name, value] : xattrs)
    check(::fsetxattr(file, name.c_str(), value.data(), value.size(), 0), "set the attribute {}",
          quote(name));
}

Xattrs without_overlay_marks(Xattrs xattrs) {
  std::erase_if(xattrs, [](const auto& xattr) { return xattr.first.starts_with("trusted.overlay."); });
  return xattrs;
}

}  // namespace airlock
