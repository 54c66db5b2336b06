// Files and folders as a tar stream, with modes, times and links but no owners. libarchive reads and
// writes the format; what touches the disk is here, because an archive may come from a hostile guest. All of
// it blocks.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/fd.h"

struct archive_entry;

namespace airlock {

using ByteSink = std::function<void(std::string_view)>;
// Returns the next piece, valid until the next call. An empty piece is the end.
using ByteSource = std::function<std::string_view()>;

// In a container image's layer, an entry named with this and NAME removes NAME from the layers beneath.
inline constexpr std::string_view kWhiteoutPrefix = ".wh.";
// And one with this name removes all that they have in its folder.
inline constexpr std::string_view kOpaqueWhiteout = ".wh..wh..opq";

struct FileMetadata {
  mode_t mode = 0;  // With the file's type.
  uid_t uid = 0;
  gid_t gid = 0;
  int64_t modified = 0;  // In seconds.
  uint64_t size = 0;     // Of a regular file.
  dev_t device = 0;
  std::string link_target;
  std::map<std::string, std::string> xattrs;
};

// Its mode, owner, time and extended attributes.
FileMetadata metadata_of(archive_entry* entry);

// `search` leaves a file out, and a folder too unless something in it is kept.
enum class Packing : uint8_t { keep, search, skip };
// It is given each name as the archive would have it.
using PackFilter = std::function<Packing(const std::string&)>;

// Packs `source`, which is called `name` in the archive. Sockets are left out.
void pack_tar(const Path& source, const std::string& name, const ByteSink& sink,
              const PackFilter& filter = {});

struct UnpackOptions {
  // If set, the archive must hold one tree, and its top is given this name ("." for the folder itself).
  std::optional<std::string> root_name;
  // Follow links to folders, make devices, and keep set-id bits. Without this, nothing is written through any
  // link, and a device is an error once all else has been unpacked.
  bool trusted = false;
  // For root: keep owners and extended attributes too, also of folders that exist, and refuse a pipe or a
  // device.
  bool exact = false;
};

// Unpacks into `folder`, merging with what is there. Names that are absolute or hold ".." are refused. A file
// that exists is replaced only once its new content is complete.
void unpack_tar(const ByteSource& source, const Path& folder, const UnpackOptions& options);

// Passes on what a descriptor holds, decompressed if it is in gzip, bzip2, xz or zstd.
void read_decompressed(int file, const ByteSink& sink);

// Writes one file in the same way: all of it, or nothing.
void receive_file(int folder, const std::string& name, const std::function<void(int file)>& fill);

}  // namespace airlock
