// What takes up room in the state folder, and what of it nothing uses. All of this blocks.
#pragma once

#include "sandbox/templates.h"

namespace airlock::image {

BOOST_DEFINE_FIXED_ENUM_CLASS(UsageKind, uint8_t, template_, kernel, firecracker, boot_snapshot, snapshot,
                              sandbox, build_cache, audit_log)

struct Usage {
  UsageKind kind = UsageKind::template_;
  std::string name;
  // A file with several links counts once: for the first item that has it, and for an unused one only if no
  // other has. Blocks that reflinks share count for each file.
  uint64_t bytes = 0;
  bool unused = false;
};
BOOST_DESCRIBE_STRUCT(Usage, (), (kind, name, bytes, unused))

std::vector<Usage> measure_usage(sandbox::Host& host, sandbox::Templates& templates);

enum class Pruning : uint8_t {
  superseded,  // The images and boot snapshots that no template has.
  unused,      // Also old kernels, and the build steps that led to no template of today.
  all_caches   // Also every other build step, and the boot snapshots that are not in use this very moment.
};
// Returns what it has removed.
std::vector<Usage> prune(sandbox::Host& host, sandbox::Templates& templates, Pruning pruning);

}  // namespace airlock::image
