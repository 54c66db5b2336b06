#include "service/volumes/volume_store.h"

#include <set>

#include "base/random.h"
#include "base/units.h"
#include "service/volumes/journal.h"
#include "store/artifacts/manifest.h"

namespace airlock::service {
namespace {

EventRecord event_of(const VolumeRecord& volume, const std::string& change, const Cause& cause) {
  return {volume.project, "volume." + change, volume.id, volume.name, volume.labels, cause};
}

}  // namespace

Task<> VolumeStore::recover() {
  if (catalog_.is_shared()) co_return;
  std::set<std::string> projects;
  co_await offload_bulk([&] {
    std::set<std::string> named;
    for (const auto& volume : catalog_.all_volumes()) {
      named.insert(volume.version);
      projects.insert(volume.project);
    }
    for (const auto& version : versions().snapshot_ids()) {
      if (!named.contains(version)) versions().remove_snapshot(version);
    }
  });
  for (const auto& project : projects) co_await recount(project);
}

Task<> VolumeStore::recount(std::string project) {
  if (catalog_.is_shared()) co_return;
  const auto lock = co_await recount_mutex_.lock();
  const Footprint usage = co_await offload_query([&] { return catalog_.volume_usage_of(project); });
  claims_.try_emplace(project, quotas_, project).first->second.set(usage);
}

Task<VolumeRecord> VolumeStore::find(std::string project, std::string id_or_name) {
  auto volume = co_await offload_query([&] { return catalog_.find_volume(project, id_or_name); });
  if (!volume) store::no_such_volume(id_or_name);
  co_return std::move(*volume);
}

Task<Page<VolumeRecord>> VolumeStore::list(std::string project, PageRequest page) {
  co_return co_await offload_query([&] { return catalog_.list_volumes(project, page); });
}

Task<> VolumeStore::require_no_writer(VolumeRecord volume) {
  co_await offload_query([&] { catalog_.require_no_writer(volume); });
}

Task<VolumeRecord> VolumeStore::link_version(std::string project, std::string id, Path folder) {
  co_return co_await offload_bulk([&] {
    // A download must not hold the lock. A bucket keeps a version for a while after it has been replaced.
    std::unique_lock lock(links_mutex_, std::defer_lock);
    if (!catalog_.is_shared()) lock.lock();
    const auto volume = catalog_.find_volume(project, id);
    if (!volume) store::no_such_volume(id);
    if (!volume->version.empty()) versions().get_snapshot(volume->version, folder);
    return *volume;
  });
}

Task<> VolumeStore::link_as_drive(std::string project, VolumeMount& mount, Path folder, size_t drive) {
  const Path version = folder / random_id();
  co_await offload([&] { fs::create_directory(version); });
  mount.version = (co_await link_version(project, mount.volume, version)).version;
  if (mount.version.empty())
    fail(Code::wrong_state, "the volume {} has never been saved, and only its sandbox's host has it",
         quote(mount.name));
  const auto error = co_await attempt(offload_bulk([&] {
    store::verify_snapshot(version, store::VerifyLevel::quick);
    fs::rename(version / kDisk, folder / wire::volume_drive(drive));
  }));
  if (error) fail(error->code(), "cannot attach the volume {}: {}", quote(mount.name), error->what());
}

Task<> VolumeStore::add(VolumeRecord& volume, Cause cause) {
  const auto claim = quotas_.claim(volume.project, footprint_of(volume));
  co_await shield(
      node_.with_scratch_folder([&](Path draft) { return add_from(std::move(draft), volume, cause); }));
}

Task<> VolumeStore::add_from(Path draft, VolumeRecord& volume, const Cause& cause) {
  if (volume.source) {
    const VolumeRecord source = co_await link_version(volume.project, *volume.source, draft);
    std::tie(volume.version, volume.damage) = std::tie(source.version, source.damage);
    co_await offload_bulk([&] { store::verify_snapshot(draft, store::VerifyLevel::quick); });
  } else {
    co_await offload_bulk([&] {
      const auto room = node_.disk().promise(0);
      node_.create_volume_disk(draft / kDisk, volume.size_mib);
    });
    co_await seal(draft, volume);
  }
  co_await publish(draft, volume, event_of(volume, "created", cause),
                   [&](const EventRecord& event) { catalog_.create_volume(volume, event); });
  co_await recount(volume.project);
}

Task<> VolumeStore::repair(const Path& draft, const VolumeRecord& volume) {
  const Path disk = draft / kDisk;
  const bool needs_replay = co_await offload_bulk([&] {
    const bool is_unfinished = has_unfinished_journal(disk);
    // A VMM can change the size of its file.
    if (!is_unfinished && fs::file_size(disk) == volume.size_mib * kMiB) return false;
    // A writer that is leaving has no more use for its own link, so that alone calls for no copy.
    if (fs::hard_link_count(disk) > (volume.writer ? 1 : 2)) {
      const auto room = node_.disk().promise_clone_of(disk);
      clone_file(disk, draft / "copy");
      fs::rename(draft / "copy", disk);
    }
    fs::permissions(disk, fs::perms(0600));
    fs::resize_file(disk, volume.size_mib * kMiB);
    return is_unfinished;
  });
  if (needs_replay) co_await replay_journal(disk, node_.layout().daemon_scratch());
}

Task<> VolumeStore::seal(const Path& draft, const VolumeRecord& volume) {
  const Path disk = draft / kDisk;
  // If this fails, the disk is kept as it is. Readers cannot mount it, but the next writer's kernel replays
  // it.
  co_await try_to("replay the journal of the volume " + volume.id, repair(draft, volume));
  co_await offload_bulk([&] {
    // Each VMM has a uid of its own. The folders above keep other users out.
    fs::permissions(disk, fs::perms(0444));
    store::seal_snapshot(draft, {.disk_mib = volume.size_mib}, {kDisk});
  });
}

Task<> VolumeStore::publish(const Path& draft, VolumeRecord& volume, EventRecord event,
                            std::function<void(const EventRecord&)> transaction) {
  const std::string parent = std::exchange(volume.version, random_id(volume.id + "-"));
  volume.saved_at = now_ms();
  auto error = co_await attempt(
      offload_bulk([&] { versions().put_snapshot(volume.version, draft, {volume.project, parent}); }));
  if (!error) error = co_await attempt(events_.commit(std::move(event), std::move(transaction)));
  if (!error) co_return;
  co_await drop_version(volume.version);
  fail(error->code(), "cannot save the volume {}: {}", quote(volume.name), error->what());
}

Task<> VolumeStore::save(const SandboxRecord& writer, VolumeRecord volume, Path draft, Cause cause) {
  const auto store = [&](const EventRecord& event) { catalog_.update_as_writer(writer, volume, event); };
  if (!co_await offload([&] { return fs::exists(draft / kDisk); }))
    co_return co_await events_.commit(event_of(volume, "damaged", cause), store);
  const std::string old_version = volume.version;
  co_await seal(draft, volume);
  co_await publish(draft, volume, event_of(volume, "saved", cause), store);
  co_await drop_version(old_version);
  co_await recount(volume.project);
}

Task<> VolumeStore::remove(VolumeRecord volume, Cause cause) {
  co_await events_.commit(event_of(volume, "removed", cause), [&](const EventRecord& event) {
    volume = catalog_.remove_volume(volume.project, volume.id, event);
  });
  co_await recount(volume.project);
  co_await drop_version(volume.version);
}

Task<> VolumeStore::drop_version(std::string version) {
  if (version.empty()) co_return;
  co_await try_to("remove the files of " + version, offload_bulk([&] {
                    const std::scoped_lock lock(links_mutex_);
                    versions().remove_snapshot(version);
                  }));
}

}  // namespace airlock::service
