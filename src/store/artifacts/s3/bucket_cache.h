// This host's copies of what a cluster's bucket holds. Any of them may go at any time: users take links of
// their own. Calls block, and may come from any thread.
#pragma once

#include <mutex>

#include "base/clock.h"
#include "store/layout.h"

namespace airlock::store {

class BucketCache {
 public:
  // It starts empty after each start of the machine, since nothing in it is flushed.
  explicit BucketCache(Layout layout);

  // A snapshot's own files, by the last pack of its chain. Getting them returns false if they are not there.
  bool link_snapshot(const std::string& pack, const Path& into);
  void add_snapshot(const std::string& pack, const Path& folder, const std::vector<std::string>& names);
  void drop_snapshot(const std::string& pack);

  // Files that never change, by their digests.
  bool link_file(const std::string& digest, const Path& to);
  void add_file(const std::string& digest, const Path& file);
  // It reads the file only the first time.
  std::string digest_of(const Path& file, std::string (*compute)(const Path&));

  // Drops what nothing else links to, and has not been used for so long.
  void evict(Duration unused_for);

 private:
  Path snapshots() const { return layout_.bucket_cache() / "snapshots"; }
  // It has a folder for each digest, with a link to each copy of that file.
  Path files() const { return layout_.bucket_cache() / "files"; }

  Layout layout_;
  std::mutex mutex_;
};

}  // namespace airlock::store
