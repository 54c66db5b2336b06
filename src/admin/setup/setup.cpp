#include "admin/setup/setup.h"

#include <sys/stat.h>

#include "admin/settings.h"
#include "disk/pool_keeper.h"
#include "service/storage/backup.h"

namespace airlock::admin {

void prepare_storage(const Path& home, const SetupOptions& options) {
  store::open_storage(store::Layout(home), options.storage);
}

void set_up(const Path& home, const SetupOptions& options, const Progress& progress) {
  const store::Layout layout(home);
  // The image's files must get their usual modes, whatever the operator's own mask is.
  ::umask(022);
  if (options.firecracker.url) {
    progress("Downloading Firecracker");
    download_firecracker(layout, options.firecracker);
  }
  const disk::PoolKeeper keeper(store::space_of(layout));
  provide_base_template(layout, options.base, progress);
}

bool add_firecracker(const Path& home, const SetupOptions& options, const Progress& progress) {
  const store::Layout layout(home);
  const auto chosen = load_settings().service.node.engine;
  if (options.no_firecracker || options.base.from || chosen.firecracker) return false;
  if (chosen.engine && *chosen.engine != "firecracker") return false;
  if (has_firecracker(layout) && !options.base.rebuild) return false;
  progress("Downloading Firecracker");
  try {
    download_firecracker(layout, options.firecracker);
    return true;
  } catch (const Error& error) {
    if (error.code() != Code::unreachable) throw;
    progress(fmt::format("Going on without Firecracker: {}", error.what()));
    return false;
  }
}

void restore(const Path& home, const store::StorageOptions& storage, int backup) {
  ::umask(077);
  store::open_storage(store::Layout(home), storage);
  const disk::PoolKeeper keeper(store::space_of(store::Layout(home)));
  service::restore_backup(store::Layout(home), backup);
}

}  // namespace airlock::admin
