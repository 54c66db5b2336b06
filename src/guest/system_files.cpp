#include "guest/system_files.h"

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

}  // namespace airlock::guest
