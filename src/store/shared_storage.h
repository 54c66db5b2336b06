// What the hosts of a cluster share: its database, its bucket and its keys. All of this blocks.
//
// The cluster's own keys are in the database, encrypted with the master key, which is only ever in the key
// file.
#pragma once

#include "store/artifacts/s3/bucket.h"
#include "store/catalog/catalog.h"
#include "store/catalog/postgres.h"
#include "store/layout.h"

namespace airlock::store {

struct SharedStorageOptions {
  std::string database;
  std::string bucket;
  Path key_file;
};

// What makes a state folder one host of one cluster.
struct HostIdentity {
  std::string cluster;
  std::string host;
};
BOOST_DESCRIBE_STRUCT(HostIdentity, (), (cluster, host))

std::optional<HostIdentity> read_identity(const Layout& layout);
void write_identity(const Layout& layout, const HostIdentity& identity);

class SharedStorage {
 public:
  // Throws unless the three belong to one cluster, or are all new. It changes nothing.
  explicit SharedStorage(SharedStorageOptions options);

  // Empty until found() has been called by some host.
  std::optional<std::string> cluster_id() const;
  // Makes the cluster, unless another host has been quicker. It gets these keys, which hosts then use as
  // their vault. While `is_importing`, no host may join.
  void found(const Vault& keys, bool is_importing);
  bool is_importing() const;
  void end_import();

  const SharedStorageOptions& options() const { return options_; }
  Bucket& bucket() { return bucket_; }
  // These two need a cluster. The first call of the second brings the schema up to date.
  const Vault& vault() const { return vault_.value(); }
  Catalog& catalog();
  // Where the database and the bucket are, so that no guest is let through to them.
  std::vector<SocketAddress> endpoints();

  // Lets that key file open the cluster too.
  void add_master_key(const Path& key_file);
  // Leaves only the key file that this was opened with. Returns how many others there were.
  size_t retire_other_master_keys();

 private:
  struct ClusterRow {
    std::string id;
    StringMap wrapped_keys;   // By the id of the master key.
    bool has_marker = false;  // The bucket has the object that names this cluster.
    bool is_importing = false;
    BOOST_DESCRIBE_CLASS(ClusterRow, (), (id, wrapped_keys, has_marker, is_importing), (), ())
  };

  void load();
  void change_row(const std::function<void(ClusterRow&)>& edit);

  SharedStorageOptions options_;
  std::string master_key_;
  Bucket bucket_;
  std::shared_ptr<PostgresDatabase> database_;
  std::optional<ClusterRow> row_;
  std::optional<Vault> vault_;
  std::optional<Catalog> catalog_;
};

}  // namespace airlock::store
