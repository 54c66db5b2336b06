#include "service/volumes/volumes.h"

#include "base/random.h"
#include "base/units.h"
#include "model/validation.h"

namespace airlock::service {
namespace {

// Each is for a writer that has moved or gone since the volume's record was read.
constexpr int kMostTries = 5;

}  // namespace

Task<VolumeRecord> Volumes::create(Actor actor, api::CreateVolume spec) {
  validate_name("volume", spec.name, kVolumeIdPrefix);
  validate_labels(spec.labels);
  const Cause cause = Cause::request_of(actor);
  VolumeRecord volume{actor.project, random_id(kVolumeIdPrefix),
                      spec.name,     spec.labels,
                      now_ms(),      spec.size_mib.value_or(kDefaultVolumeMib)};
  if (volume.size_mib < kLeastVolumeMib || volume.size_mib > kLargestVolumeMib)
    fail(Code::invalid_request, "a volume's size must be from {} to {}", format_mib(kLeastVolumeMib),
         format_mib(kLargestVolumeMib));
  if (spec.source) {
    const VolumeRecord source = co_await store_.find(actor.project, *spec.source);
    if (spec.size_mib.value_or(source.size_mib) != source.size_mib)
      fail(Code::invalid_request, "a clone has the size of its source, which is {}",
           format_mib(source.size_mib));
    std::tie(volume.source, volume.size_mib) = std::tie(source.id, source.size_mib);
    co_await save_latest(actor.project, source.id, cause);
  }
  co_await store_.add(volume, cause);
  co_return volume;
}

Task<> Volumes::remove(Actor actor, std::string id_or_name) {
  co_await shield(store_.remove(co_await store_.find(actor.project, id_or_name), Cause::request_of(actor)));
}

Task<VolumeMounts> Volumes::plan_mounts(std::string project, std::vector<api::MountVolume> wanted) {
  if (wanted.size() > kMostVolumes)
    fail(Code::invalid_request, "a sandbox can have at most {} volumes", kMostVolumes);
  VolumeMounts mounts;
  for (const auto& [name, path, read_only] : wanted) {
    const VolumeRecord volume = co_await store_.find(project, name);
    if (!read_only) co_await store_.require_no_writer(volume);
    mounts.push_back({volume.id, volume.name, path, read_only, volume.size_mib});
  }
  validate_mounts(mounts);
  co_return mounts;
}

Task<> Volumes::gather(std::string project, VolumeMounts& drives, Path folder, Cause cause) {
  for (size_t i = 0; i < drives.size(); ++i) {
    if (drives[i].is_vacant()) continue;
    if (drives[i].read_only) co_await save_latest(project, drives[i].volume, cause);
    co_await store_.link_as_drive(project, drives[i], folder, i);
  }
}

Task<> Volumes::save_latest(std::string project, std::string id, Cause cause, OtherHosts other_hosts) {
  for (int tries = 1;; ++tries) {
    const auto error = co_await attempt(ask_writer_to_save(project, id, cause, other_hosts));
    if (!error) co_return;
    const bool has_moved = error->code() == Code::sandbox_moved || error->code() == Code::sandbox_not_found;
    if (!has_moved || other_hosts == OtherHosts::refuse) throw Error(*error);
    if (tries == kMostTries)
      fail(Code::unavailable, "the volume's writer cannot be reached: {}", error->what());
    co_await sleep_for(100ms * tries);
  }
}

Task<> Volumes::ask_writer_to_save(const std::string& project, const std::string& id, const Cause& cause,
                                   OtherHosts other_hosts) {
  const VolumeRecord volume = co_await store_.find(project, id);
  if (!volume.writer) co_return;
  const auto writer = co_await sandbox_store_.query(&store::Catalog::find_sandbox, *volume.writer);
  if (!writer) fail(Code::sandbox_not_found, "sandbox {} has been removed", *volume.writer);
  if (is_at_rest(writer->state) && volume.saved_from == writer->folder) co_return;

  Hosts& hosts = sandbox_store_.hosts();
  if (const auto host = writer->host           ? writer->host
                        : writer->is_in_bucket ? hosts.own_id()
                                               : writer->last_host;
      hosts.is_cluster() && host != hosts.own_id()) {
    if (other_hosts == OtherHosts::refuse)
      fail(Code::sandbox_moved, "sandbox {} is on another host", writer->id);
    if (!hosts.is_live(*host))
      fail(Code::wrong_state,
           "the latest content of the volume {} is with its writer, the sandbox {}, on a host that is out of "
           "touch: bring "
           "that host back, or remove the sandbox to use the volume as it was at {}",
           quote(volume.name), writer->id, format_time(volume.saved_at));
    co_return co_await hosts.save_volume_on(*host, project, id, cause);
  }
  const auto lock = co_await saving_.lock(id);
  const SandboxHandle sandbox =
      co_await (hosts.is_cluster() ? sandboxes_.claim(writer->id) : sandboxes_.find_by_id(writer->id));
  if (!sandbox)
    fail(Code::sandbox_moved, "sandbox {} has been removed, or has gone to another host", writer->id);
  co_await sandbox->life().save_volume(id, cause);
}

}  // namespace airlock::service
