// All that is stored about volumes: their records, and the version of each. A version is a snapshot that has
// only a disk, so a cluster keeps it in packs, as the difference from the version before.
#pragma once

#include <mutex>

#include "node/node.h"
#include "service/events/events.h"
#include "service/tenancy/quotas.h"
#include "store/artifacts/local_artifacts.h"

namespace airlock::service {

class VolumeStore {
 public:
  // The name of the disk in a version's folder.
  static constexpr const char* kDisk = vm::file::kDisk;

  VolumeStore(node::Node& node, store::Catalog& catalog, Quotas& quotas, Events& events)
      : node_(node),
        catalog_(catalog),
        quotas_(quotas),
        events_(events),
        own_versions_(node.layout(), node.layout().volumes()) {}

  // Removes the versions that the catalog does not name, and counts the volumes against their quotas.
  Task<> recover();
  // Call it when a sandbox has come or gone, which can make or remove a fork's clones, or free an old
  // version.
  Task<> recount(std::string project);

  // Throws volume_not_found.
  Task<VolumeRecord> find(std::string project, std::string id_or_name);
  Task<Page<VolumeRecord>> list(std::string project, PageRequest page);
  Task<> require_no_writer(VolumeRecord volume);
  // Fills an empty folder with links to the volume's version, and returns the record that names it. The
  // folder stays empty if there is no version yet.
  Task<VolumeRecord> link_version(std::string project, std::string id, Path folder);
  // Puts the version's disk into `folder` as the file of that drive, and notes the version in the mount.
  Task<> link_as_drive(std::string project, VolumeMount& mount, Path folder, size_t drive);

  // Adds a volume that is empty, or else a clone of its `source`. Sets the record's version.
  Task<> add(VolumeRecord& volume, Cause cause);
  // Stores `volume`, which is the record as its writer has changed it. If the folder `draft` has a disk, that
  // becomes the next version. The disk may be a link to a file that no guest writes to.
  Task<> save(const SandboxRecord& writer, VolumeRecord volume, Path draft, Cause cause);
  Task<> remove(VolumeRecord volume, Cause cause);

 private:
  store::ArtifactStore& versions() { return catalog_.is_shared() ? node_.artifacts() : own_versions_; }
  Task<> add_from(Path draft, VolumeRecord& volume, const Cause& cause);
  Task<> repair(const Path& draft, const VolumeRecord& volume);
  Task<> seal(const Path& draft, const VolumeRecord& volume);
  // Stores the folder as a new version of `volume`, and then runs `transaction`.
  Task<> publish(const Path& draft, VolumeRecord& volume, EventRecord event,
                 std::function<void(const EventRecord&)> transaction);
  Task<> drop_version(std::string version);

  node::Node& node_;
  store::Catalog& catalog_;
  Quotas& quotas_;
  Events& events_;
  store::LocalArtifacts own_versions_;
  std::mutex links_mutex_;  // Keeps a version from being removed as its files are being linked.
  AsyncMutex recount_mutex_;
  std::map<std::string, Quotas::Claim> claims_;  // By project. In a cluster, only the catalog counts volumes.
};

}  // namespace airlock::service
