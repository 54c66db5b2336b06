// What takes up room in the state folder, and what of it nothing uses.
#pragma once

#include "api/host.h"
#include "node/pool/pool.h"
#include "service/templates/templates.h"

namespace airlock::service {

enum class Pruning : uint8_t {
  superseded,  // The layers and boot snapshots that no template has.
  unused,      // Also old kernels, and the build steps that led to no template of today.
  all_caches   // Also every other build step, and the boot snapshots that are not in use this very moment.
};

class Storage {
 public:
  Storage(node::Node& node, store::HostSettings& settings, store::Catalog& catalog, Templates& templates,
          node::Pool& pool)
      : node_(node), settings_(settings), catalog_(catalog), templates_(templates), pool_(pool) {}

  Task<uint64_t> free_bytes();
  Task<std::vector<api::Usage>> measure_usage();
  // Returns what it has removed.
  Task<std::vector<api::Usage>> prune(Pruning pruning);
  // Frees the layers and boot snapshots that no template needs any more. A failure is only logged.
  Task<> sweep();
  // The same after a template of this image has been removed, which a pooled guest would keep on the disk.
  Task<> release_image(LayerDigests image);

 private:
  node::Node& node_;
  store::HostSettings& settings_;
  store::Catalog& catalog_;
  Templates& templates_;
  node::Pool& pool_;
};

}  // namespace airlock::service
