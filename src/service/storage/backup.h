// A backup of the whole state folder, taken while sandboxes run. It is a tar archive of a state folder in
// which each of them is suspended, with the catalog last, so that one which was cut off cannot pass for
// whole.
#pragma once

#include "service/sandboxes/registry.h"
#include "service/snapshots/snapshots.h"
#include "service/templates/templates.h"
#include "service/volumes/volumes.h"

namespace airlock::service {

struct BackupSources {
  node::Node& node;
  store::Catalog& catalog;
  AuditLogs& audit;
  Templates& templates;
  Snapshots& snapshots;
  Registry& sandboxes;
  Volumes& volumes;
  VolumeStore& volume_store;
};

// It writes nothing until all has been gathered. Before that, `without_memory` is called for each sandbox
// that has a guest and of which only the disk could be saved.
using WithoutMemory = std::function<void(const std::string& id)>;
Task<> write_backup(BackupSources sources, WithoutMemory without_memory, Snapshots::AsyncSink sink);

// Fills a state folder that holds nothing yet. Blocks.
void restore_backup(const store::Layout& layout, int archive);

}  // namespace airlock::service
