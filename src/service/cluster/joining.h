// How a state folder becomes a host of a cluster. All of this blocks, and needs the daemon's lock unless it
// says otherwise.
#pragma once

#include "store/artifacts/s3/bucket_artifacts.h"
#include "store/shared_storage.h"

namespace airlock::service {

// Throws unless the state folder may be used with this cluster, or with none for null. It changes nothing,
// and needs no lock.
void require_matching_cluster(const store::Layout& layout, const store::SharedStorage* storage);

// Makes the cluster if it is new, gives the folder an identity, and shares or fetches the kernel and the base
// template.
void join_cluster(const store::Layout& layout, store::SharedStorage& storage);

struct Imported {
  size_t sandboxes = 0;
  size_t snapshots = 0;
  size_t templates = 0;
  size_t volumes = 0;
  size_t secrets = 0;
  size_t keys = 0;
};
// Makes a new cluster of all that a single host has, with that host as its first. After a failure it can be
// run again.
Imported import_into_cluster(const store::Layout& layout, store::SharedStorage& storage);

// Makes the cluster's guest kernel this host's, if the cluster has one.
void use_clusters_kernel(const store::Layout& layout, store::HostSettings& settings, store::Catalog& catalog,
                         store::BucketArtifacts& artifacts);

}  // namespace airlock::service
