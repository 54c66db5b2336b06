// What takes up room in the state folder, and what of it nothing uses.
#pragma once

#include "node/pool/pool.h"
#include "service/templates/templates.h"

namespace airlock::service {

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

enum class Pruning : uint8_t {
  superseded,  // The images and boot snapshots that no template has.
  unused,      // Also old kernels, and the build steps that led to no template of today.
  all_caches   // Also every other build step, and the boot snapshots that are not in use this very moment.
};

class Storage {
 public:
  Storage(node::Node& node, store::HostSettings& settings, Templates& templates, node::Pool& pool)
      : node_(node), settings_(settings), templates_(templates), pool_(pool) {}

  Task<uint64_t> free_bytes();
  Task<std::vector<Usage>> measure_usage();
  // Returns what it has removed.
  Task<std::vector<Usage>> prune(Pruning pruning);
  // Frees the images and boot snapshots that no template needs any more. A failure is only logged.
  Task<> sweep();
  // The same after a template of this image has been removed, which a pooled guest would keep on the disk.
  Task<> release_image(std::string image);

 private:
  node::Node& node_;
  store::HostSettings& settings_;
  Templates& templates_;
  node::Pool& pool_;
};

}  // namespace airlock::service
