#include "service/templates/builds/build_cache.h"

#include "base/digest.h"
#include "base/json.h"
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

std::string CacheMounts::key_of(const std::string& id) {
  return *keys_.insert(sha256(to_text(json::array{scope_, "cache mount", id}))).first;
}

std::optional<std::string> CacheMounts::take(const std::string& key) const {
  return starts_empty_ && !stored_.contains(key) ? std::nullopt : take_cached_layer(layout_, key, folder_);
}

void CacheMounts::store(const std::string& key, const std::string& layer) {
  cache_layer(layout_, key, folder_ / layer);
  stored_.insert(key);
}

}  // namespace airlock::service
