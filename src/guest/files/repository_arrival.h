// The files of a git repository as they arrived from the host, so that only later changes to them are listed.
// The script that unpacks a repository notes them, as `git ls-files --stage -z` prints them.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include <sys/stat.h>

#include "base/os/fd.h"

namespace airlock::guest {

class RepositoryArrival {
 public:
  // Empty unless a repository has arrived in that folder. Here and below, paths are those in the guest's
  // root.
  static std::optional<RepositoryArrival> read(const Path& root, const Path& folder);

  // Whether it arrived, as a file or as a folder that leads to one.
  bool has(const Path& path) const { return files_.contains(path) || is_folder(path); }
  bool is_folder(const Path& path) const { return children_.contains(path); }
  std::set<std::string> names_in(const Path& folder) const;
  // For one that it has, and that is still there.
  bool has_changed(const Path& path, const struct stat& now) const;

 private:
  struct File {
    mode_t mode;
    std::string blob;  // Git's id of its content.
  };

  Path root_;
  timespec arrived_at_{};
  std::map<Path, File> files_;
  std::map<Path, std::set<std::string>> children_;
};

// Whether this is git's file of system settings, with only the lines that mark such repositories as safe.
bool only_marks_repositories_safe(const Path& path, const Path& root);

}  // namespace airlock::guest
