#include "admin/cluster.h"

#include <sys/stat.h>

#include "store/storage.h"

namespace airlock::admin {
namespace {

store::SharedStorage open_shared_storage(const Settings& settings) {
  const auto options = settings.shared_storage();
  if (!options)
    fail(Code::invalid_request,
         "this needs the cluster's settings: put database, bucket and key_file in the config file, or set "
         "AIRLOCK_DATABASE, AIRLOCK_BUCKET and AIRLOCK_KEY_FILE");
  return store::SharedStorage(*options);
}

void require_cluster(const store::SharedStorage& storage) {
  if (!storage.cluster_id()) fail(Code::wrong_state, "the database has no cluster yet");
}

}  // namespace

service::Imported import_state_folder(const Settings& settings) {
  ::umask(077);
  const store::Layout layout(settings.home);
  if (!fs::exists(layout.catalog()))
    fail(Code::wrong_state, "{} has nothing to import", layout.home().native());
  store::SharedStorage storage = open_shared_storage(settings);
  store::open_storage(layout);
  const auto no_daemon = try_lock_file(layout.daemon_lock());
  if (!no_daemon)
    fail(Code::wrong_state, "a daemon is running for {}: end it first, with airlock stop --suspend",
         layout.home().native());
  return service::import_into_cluster(layout, storage);
}

void add_master_key(const Settings& settings, const Path& key_file) {
  store::SharedStorage storage = open_shared_storage(settings);
  require_cluster(storage);
  storage.add_master_key(key_file);
}

size_t retire_master_keys(const Settings& settings) {
  store::SharedStorage storage = open_shared_storage(settings);
  require_cluster(storage);
  return storage.retire_other_master_keys();
}

}  // namespace airlock::admin
