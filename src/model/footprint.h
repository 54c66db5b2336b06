// How much of a project's quota a thing takes up.
#pragma once

#include "model/project.h"
#include "model/snapshot.h"

namespace airlock {

struct Footprint {
  uint64_t sandboxes = 0;
  uint64_t guests = 0;  // The sandboxes that are starting, running or paused.
  uint64_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
};

// Sandboxes count with the size that they may grow to. That includes their memory, which a suspend or a
// snapshot puts on the disk.
Footprint footprint_of_running(MachineSize size, uint64_t count = 1);
Footprint footprint_of(const SandboxRecord& sandbox);
Footprint footprint_of(const SnapshotRecord& snapshot);
Footprint footprint_of(const TemplateRecord& record);
inline Footprint footprint_of(const VolumeRecord& volume) { return {.disk_mib = volume.size_mib}; }
// For each resource separately, the larger of the two amounts.
Footprint larger_of(const Footprint& a, const Footprint& b);

// Checks that one thing may change its footprint from `held` to `wanted`. `usage` is all that the project has
// now, `held` included. Throws quota_exceeded if too little is left, and insufficient_resources if the whole
// quota is too little. What does not grow is never refused.
void require_within_quota(const ProjectRecord& project, const Footprint& usage, const Footprint& held,
                          const Footprint& wanted);
// Makes `usage` count one thing as `actual` where it has counted it as `held`.
void recount(Footprint& usage, const Footprint& held, const Footprint& actual);

}  // namespace airlock
