// The part of Lifecycle that concerns volumes. While a sandbox writes a volume, the volume's disk is one of
// the sandbox's own files, and so is suspended, forked, uploaded and backed up with the others.
#include "base/os/files.h"
#include "service/sandboxes/lifecycle.h"

namespace airlock::service {
namespace {

size_t drive_of(const VolumeMounts& drives, const std::string& volume) {
  return std::ranges::find(drives, volume, &VolumeMount::volume) - drives.begin();
}

// It changes with each write to the file. Blocks.
std::string mark_of(const Path& file) {
  return fmt::format("{} {}", file.parent_path().filename().native(),
                     fs::last_write_time(file).time_since_epoch().count());
}

}  // namespace

void Lifecycle::guard_unsaved_volumes(const Cause& cause) const {
  if (has_files() || !writes_volumes(record_.volumes)) return;
  if (store_.hosts().is_live(record_.last_host))
    fail(Code::unavailable, "the volumes of sandbox {} are on the host {}, which has come back: try again",
         record_.id, record_.last_host);
  if (cause.kind != CauseKind::request)
    fail(Code::wrong_state, "only the lost host {} has what sandbox {} wrote to its volumes",
         record_.last_host, record_.id);
}

Task<node::LaunchSpec> Lifecycle::carry_volumes_over(const Path& folder, const node::LaunchSpec& launch_spec,
                                                     SandboxRecord& next) {
  next.volumes = launch_spec.drives_for_volumes(record_.volumes);
  for (size_t i = 0; i < next.volumes.size(); ++i) {
    VolumeMount& mount = next.volumes[i];
    if (mount.is_vacant()) continue;
    const auto volume = co_await store_.query(&store::Catalog::find_volume, next.project, mount.volume);
    if (mount.is_written() && (!volume || volume->writer != next.id))
      fail(Code::wrong_state,
           "sandbox {} was being removed when its host was lost, and has given up the volume {}: remove the "
           "sandbox",
           next.id, quote(mount.name));
    if (!has_files()) {
      co_await store_.volumes().link_as_drive(next.project, mount, folder, i);
      continue;
    }
    // A link, so that the new guest's clone also has what the old guest writes until it is paused.
    const Path file = current_folder() / wire::volume_drive(drive_of(record_.volumes, mount.volume));
    co_await offload([&] { fs::create_hard_link(file, folder / wire::volume_drive(i)); });
  }
  co_return co_await node_.with_volumes(launch_spec, next.volumes, folder);
}

Task<> Lifecycle::boot_with_volumes(Path folder, const node::LaunchSpec& launch_spec, SandboxRecord next,
                                    const Cause& cause) {
  const auto ready = co_await carry_volumes_over(folder, launch_spec, next);
  co_await launch(ready, std::move(next), {"booted", cause});
}

Task<> Lifecycle::roll_back_with_volumes(Path folder, const node::LaunchSpec& launch_spec, SandboxRecord next,
                                         Edit edit, const Cause& cause) {
  guard_unsaved_volumes(cause);
  if (!record_.volumes.empty() && record_.is_in_bucket) co_await fetch_files();
  const auto ready = co_await carry_volumes_over(folder, launch_spec, next);
  if (!writes_volumes(record_.volumes))
    co_return co_await launch(ready, std::move(next), {"rolled_back", cause}, edit);

  std::optional<std::string> damage = record_.damage;
  if (!has_files())
    damage =
        fmt::format("its volumes lack what it wrote after they were last saved, since the host {} was lost",
                    record_.last_host);
  const auto finish = [&](SandboxRecord& record) {
    edit(record);
    // The volumes do not go back to before whatever damaged them.
    if (damage) record.damage = damage;
  };
  if (guest_) {
    co_await guest_->flush();
    co_await reconcile_on_error(guest_->pause());
  }
  co_await reconcile_on_error(launch(ready, std::move(next), {"rolled_back", cause}, finish));
}

Task<> Lifecycle::save_volume(std::string id, Cause cause) {
  co_await shield(
      node_.with_scratch_folder([&](Path draft) { return save_volume_from(std::move(draft), id, cause); }));
}

// Only the copy holds up the sandbox's other changes. The checksum and the upload do not.
Task<> Lifecycle::save_volume_from(Path draft, const std::string& id, const Cause& cause) {
  AsyncMutex::Guard lock;
  std::optional<VolumeRecord> changed;
  co_await with_lock(copy_volume(draft, id, changed, lock));
  const SandboxRecord writer = record_;
  if (changed) co_await store_.volumes().save(writer, std::move(*changed), draft, cause);
}

Task<> Lifecycle::copy_volume(const Path& draft, const std::string& id, std::optional<VolumeRecord>& changed,
                              AsyncMutex::Guard& lock) {
  lock = co_await volume_mutex_.lock();
  VolumeRecord volume = co_await store_.volumes().find(record_.project, id);
  if (volume.writer != record_.id || record_.folder.empty()) co_return;
  const Path file = current_folder() / wire::volume_drive(drive_of(record_.volumes, id));
  if (const auto guest = guest_) {
    co_await guest->flush();
    if (volume.saved_from == co_await offload([&] { return mark_of(file); })) co_return;
    co_await finally(pause_and_clone(file, draft / VolumeStore::kDisk, volume.saved_from), reconcile());
  } else {
    if (std::exchange(volume.saved_from, record_.folder) == record_.folder) co_return;
    co_await fetch_files();
    co_await offload([&] { share_file(file, draft / VolumeStore::kDisk); });
  }
  volume.damage = record_.damage;
  changed = std::move(volume);
}

Task<> Lifecycle::pause_and_clone(Path file, Path to, std::string& mark) {
  const auto room = co_await offload([&] { return node_.disk().promise_clone_of(file); });
  co_await wait_for_starting_calls();
  if (!guest_->is_paused()) co_await guest_->pause_unfrozen();
  mark = co_await offload_bulk([&] {
    clone_file(file, to);
    return mark_of(file);
  });
  // A file's time moves in ticks, so a write right after the last one would not change the mark.
  co_await sleep_for(20ms);
}

// Each volume loses its writer in the same transaction that saves it, so this is safe to repeat after a
// crash.
Task<> Lifecycle::detach_volumes(const Cause& cause) {
  const auto lock = co_await volume_mutex_.lock();
  // An earlier daemon may have left the guest running.
  if (!guest_) guest_ = co_await node_.find_guest(current_folder(), record_);
  std::optional<std::string> damage = record_.damage;
  if (const auto guest = guest_) {
    if (const auto error = co_await attempt(guest->close_volumes()); error && !damage)
      damage = fmt::format("sandbox {} was removed before it had written out its page cache: {}", record_.id,
                           cut(error->what(), '\n').before);
    guest_.reset();
    note_change();
    co_await guest->stop(Error(Code::unreachable, "the sandbox was removed"));
  }
  // A user can remove a sandbox whose copy in the bucket is damaged. Its volumes then say what they have
  // lost.
  const auto error = co_await attempt(has_files() ? fetch_files() : yield());
  if (error && (error->code() != Code::snapshot_damaged || cause.kind != CauseKind::request))
    throw Error(*error);
  // On a full disk, this makes the room for saving the volumes. In a cluster, the host may yet be lost.
  if (!record_.host)
    co_await offload_bulk([&] {
      for (const char* name : {vm::file::kDisk, vm::file::kMemory}) fs::remove(current_folder() / name);
    });
  for (size_t i = 0; i < record_.volumes.size(); ++i) {
    if (record_.volumes[i].is_written())
      co_await node_.with_scratch_folder(
          [&](Path draft) { return detach_volume(std::move(draft), i, damage, cause); });
  }
}

Task<> Lifecycle::detach_volume(Path draft, size_t drive, const std::optional<std::string>& damage,
                                const Cause& cause) {
  const SandboxRecord writer = record_;
  auto volume =
      co_await store_.query(&store::Catalog::find_volume, writer.project, writer.volumes[drive].volume);
  if (!volume || volume->writer != writer.id) co_return;
  const Path file = current_folder() / wire::volume_drive(drive);
  if (has_files() && co_await offload([&] { return fs::exists(file); })) {
    co_await offload([&] { share_file(file, draft / VolumeStore::kDisk); });
    volume->damage = damage;
  } else if (volume->version.empty()) {
    co_return;
  } else {
    volume->damage = fmt::format("what sandbox {} wrote after {} was lost with the sandbox's files",
                                 writer.id, format_time(volume->saved_at));
  }
  volume->writer.reset();
  volume->saved_from.clear();
  co_await store_.volumes().save(writer, std::move(*volume), draft, cause);
}

}  // namespace airlock::service
