// Root filesystems and kernels from Debian's packages, through mmdebstrap. All of this blocks, for minutes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace airlock::image {

struct DebianSource {
  // Uses the host's own apt sources and settings if the host is Debian, so that a company mirror works.
  static DebianSource choose(const std::optional<std::string>& mirror);

  std::string suite;
  std::vector<std::string> mirrors;  // Empty for mmdebstrap's own.
  std::vector<std::string> apt_options;
};

// `scratch` is an empty folder. mmdebstrap shows its progress on our standard error.
// Returns what sandbox::registry_probe() printed inside it.
std::string build_base_image(const DebianSource& source, const Path& scratch, const Path& image);
// Returns the folder where the kernel's package was unpacked.
Path fetch_kernel_package(const DebianSource& source, const Path& scratch);

}  // namespace airlock::image
