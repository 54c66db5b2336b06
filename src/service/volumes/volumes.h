// The disks that belong to a project, and outlive the sandboxes that mount them. docs/volumes.md has the
// rules.
#pragma once

#include "api/volumes.h"
#include "service/sandboxes/registry.h"

namespace airlock::service {

class Volumes {
 public:
  Volumes(VolumeStore& store, Registry& sandboxes, SandboxStore& sandbox_store)
      : store_(store), sandboxes_(sandboxes), sandbox_store_(sandbox_store) {}

  Task<VolumeRecord> create(Actor actor, api::CreateVolume spec);
  // Throws volume_not_found.
  Task<VolumeRecord> find(std::string project, std::string id_or_name) {
    return store_.find(std::move(project), std::move(id_or_name));
  }
  Task<Page<VolumeRecord>> list(std::string project, PageRequest page) {
    return store_.list(std::move(project), page);
  }
  // Throws volume_in_use if it has a writer. Its readers keep what they have.
  Task<> remove(Actor actor, std::string id_or_name);

  // The mounts for a new sandbox, in no order of drives yet. Throws if it could not have them.
  Task<VolumeMounts> plan_mounts(std::string project, std::vector<api::MountVolume> wanted);
  // Fills an empty folder with the files of those drives, and notes their versions in them.
  Task<> gather(std::string project, VolumeMounts& drives, Path folder, Cause cause);

  // Returns once the volume's version has all that its writer has written, if it has a writer. In a cluster
  // that is the work of the writer's host.
  enum class OtherHosts : uint8_t { ask, refuse };
  Task<> save_latest(std::string project, std::string id, Cause cause,
                     OtherHosts other_hosts = OtherHosts::ask);

 private:
  Task<> ask_writer_to_save(const std::string& project, const std::string& id, const Cause& cause,
                            OtherHosts other_hosts);

  VolumeStore& store_;
  Registry& sandboxes_;
  SandboxStore& sandbox_store_;
  KeyedMutex saving_;  // By id, so that readers who come together share one version.
};

}  // namespace airlock::service
