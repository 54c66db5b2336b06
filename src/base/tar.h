// Files and folders as a tar stream, with modes, times and symbolic links but no owners. libarchive reads and
// writes the format; what touches the disk is here, because an archive may come from a hostile guest. All of
// it blocks.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace airlock {

using ByteSink = std::function<void(std::string_view)>;
// Returns the next piece, valid until the next call. An empty piece is the end.
using ByteSource = std::function<std::string_view()>;

// Packs `source`, which is called `name` in the archive. Sockets, pipes and devices are left out.
void pack_tar(const Path& source, const std::string& name, const ByteSink& sink);

struct UnpackOptions {
  // If set, the archive must hold one tree, and its top is given this name ("." for the folder itself).
  std::optional<std::string> root_name;
  // Follow links to folders, and keep set-id bits. Without this, nothing is written through any link.
  bool trusted = false;
};

// Unpacks into `folder`, merging with what is there. Names that are absolute or hold ".." are refused. A file
// that exists is replaced only once its new content is complete.
void unpack_tar(const ByteSource& source, const Path& folder, const UnpackOptions& options);

// Writes one file in the same way: all of it, or nothing.
void receive_file(int folder, const std::string& name, const std::function<void(int file)>& fill);

}  // namespace airlock
