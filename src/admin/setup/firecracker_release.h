#pragma once

#include <optional>
#include <string>

#include "store/layout.h"

namespace airlock::admin {

// Overrides of the pinned release, for a mirror or for another version.
struct FirecrackerSource {
  std::optional<std::string> url;
  std::optional<std::string> sha256;
};

// Downloads a release archive, and installs its binary only if the checksum is right. Blocks.
void download_firecracker(const store::Layout& layout, const FirecrackerSource& source);
// Whether `airlock setup` has installed the pinned release, or another without known flaws that the operator
// chose.
bool has_firecracker(const store::Layout& layout);

}  // namespace airlock::admin
