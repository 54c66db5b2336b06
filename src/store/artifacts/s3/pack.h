// A pack: the pages of some files that differ from those of their parents, compressed and encrypted.
// docs/formats.md describes it. All of this blocks.
#pragma once

#include <functional>

#include "base/os/files.h"

namespace airlock::store {

struct PackKey {
  std::string key;
  std::string pack_id;  // A frame opens only at its own place in its own pack.
};

struct PackedFile {
  Path path;
  std::optional<Path> parent;
};

// A pack is stored in parts of a few megabytes, which are numbered from 0.
using PartSink = std::function<void(size_t index, std::string_view part)>;
// Empty if the part is missing. Several threads call it at once.
using PartSource = std::function<std::optional<std::string>(size_t index)>;

void write_pack(const PackKey& key, const std::map<std::string, PackedFile>& files, const PartSink& sink);
// Changes the files of a folder, which must be copies of the parents, into those that were packed.
// `before_write` is told how much is about to be written. Throws snapshot_damaged.
void apply_pack(const PackKey& key, const PartSource& source, const Path& folder,
                const std::function<void(size_t)>& before_write);

}  // namespace airlock::store
