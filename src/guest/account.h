// The guest's accounts, read from its own files: a static program has no name service.
#pragma once

#include <string>
#include <vector>

#include "base/os/fd.h"

namespace airlock::guest {

struct Account {
  // `user` is NAME or UID, optionally followed by :GROUP; empty means root. A UID needs no entry.
  static Account find(std::string_view user, std::string_view passwd_file, std::string_view group_file);
  static Account find(std::string_view user);

  // "~" and a relative path start at its home.
  Path resolve(std::string_view path) const;
  // Turns the calling process into this account, for good.
  void assume() const;
  // Changes to its home folder, or to / if it cannot.
  void go_home() const;
  // Makes this account the owner of the files that the calling process creates. The process keeps its powers.
  void own_new_files() const;

  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home = "/";
  std::string shell = "/bin/sh";
};

}  // namespace airlock::guest
