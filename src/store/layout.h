// The state folder. Everything large is under data/, on one filesystem, so that it can be linked and cloned.
#pragma once

#include <string>

#include "base/os/fd.h"
#include "base/os/home.h"

namespace airlock::store {

class Layout {
 public:
  explicit Layout(Path home) : home_(std::move(home)) {}
  void create_folders() const;

  const Path& home() const { return home_; }
  Path catalog() const { return home_ / "catalog.db"; }
  Path keys() const { return home_ / "keys"; }
  Path audit() const { return home_ / "audit"; }
  Path daemon_lock() const { return airlock::daemon_lock(home_); }
  Path setup_lock() const { return home_ / "setup.lock"; }
  Path storage_lock() const { return home_ / "storage.lock"; }
  Path storage_pool() const { return home_ / "pool.xfs"; }
  Path upstream_roots() const { return home_ / "upstream-roots.pem"; }

  // Only the state folder of a cluster's host has this.
  Path membership() const { return home_ / "host.json"; }

  Path data() const { return home_ / "data"; }
  Path images() const { return data() / "images"; }
  Path layer(const std::string& digest) const { return images() / (digest + ".erofs"); }
  Path build_cache() const { return data() / "steps"; }
  Path kernels() const { return data() / "kernels"; }
  Path firecrackers() const { return data() / "firecracker"; }
  Path firecracker(const std::string& name) const { return firecrackers() / name / "firecracker"; }
  Path boot_snapshots() const { return data() / "boot"; }
  Path snapshots() const { return data() / "snapshots"; }
  Path volumes() const { return data() / "volumes"; }
  Path bucket_cache() const { return data() / "cache"; }
  Path sandboxes() const { return data() / "sandboxes"; }
  // Work in progress. Each is emptied by the holder of its lock.
  Path daemon_scratch() const { return data() / "tmp"; }
  Path setup_scratch() const { return data() / "setup"; }

 private:
  Path home_;
};

}  // namespace airlock::store
