// Files in a sandbox or a volume.
#pragma once

#include "api/common.h"
#include "model/guest.h"

namespace airlock::api {

// A relative path starts at the sandbox's `workdir`, or else at the user's home. In a volume, every path
// starts at the volume's top folder. {"required": true}
using GuestPath = std::string;
// Who acts in the guest. By default root does, and what it makes belongs to the image's user.
using GuestUser = std::string;

struct PathQuery {
  GuestPath path;
  GuestUser user;
};
BOOST_DESCRIBE_STRUCT(PathQuery, (), (path, user))

struct FolderQuery {
  GuestPath path;
  GuestUser user;
  uint32_t depth = 1;  // {"minimum": 1, "maximum": 64}
};
BOOST_DESCRIBE_STRUCT(FolderQuery, (), (path, user, depth))

struct WriteFileQuery {
  GuestPath path;
  GuestUser user;
  // In octal. By default the file's old mode, or else 644. {"pattern": "^[0-7]{1,4}$"}
  std::optional<std::string> mode;
};
BOOST_DESCRIBE_STRUCT(WriteFileQuery, (), (path, user, mode))

struct WriteArchiveQuery {
  GuestPath path;
  GuestUser user;
  std::string owner;  // Unpack as root, and give what is made to this account.
};
BOOST_DESCRIBE_STRUCT(WriteArchiveQuery, (), (path, user, owner))

struct FileInfo {
  Name<FileType> type;  // For a link, the type of its target.
  uint64_t size = 0;
  std::string mode;  // In octal.
  Time modified_at;
  std::optional<std::string> link_target;
};
BOOST_DESCRIBE_STRUCT(FileInfo, (), (type, size, mode, modified_at, link_target))

struct FolderEntry : FileInfo {
  std::string path;
};
BOOST_DESCRIBE_STRUCT(FolderEntry, (FileInfo), (path))

}  // namespace airlock::api
