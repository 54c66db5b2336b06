#include "service/templates/builds/build_cache.h"

#include "base/os/files.h"

namespace airlock::service {

std::optional<std::string> take_cached_layer(const store::Layout& layout, const std::string& key,
                                             const Path& into) {
  std::error_code missing;
  for (const auto& layer : fs::directory_iterator(layout.build_cache() / key, missing)) {
    Path name = layer.path().filename();
    fs::create_hard_link(layer, into / name, missing);
    // Two stages may begin alike.
    if (fs::exists(into / name)) return name;
  }
  return std::nullopt;
}

void cache_layer(const store::Layout& layout, const std::string& key, const Path& layer) {
  const auto bin = OwnedFolder::temporary(layout.daemon_scratch());
  const Path draft = bin.path() / "new";
  fs::create_directory(draft);
  share_file(layer, draft / layer.filename());
  sync_folder(draft);
  // There may be no old one, and another build may be quicker with its new one.
  std::error_code ignored;
  fs::rename(layout.build_cache() / key, bin.path() / "old", ignored);
  fs::rename(draft, layout.build_cache() / key, ignored);
}

}  // namespace airlock::service
