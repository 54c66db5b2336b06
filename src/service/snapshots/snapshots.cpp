#include "service/snapshots/snapshots.h"

#include <algorithm>

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"
#include "model/validation.h"
#include "store/artifacts/snapshot_archive.h"

namespace airlock::service {
namespace {

void validate_text(std::string_view what, std::string_view text) {
  if (text.empty() || text.size() > 256 || printable(text) != text)
    fail(Code::invalid_request, "its {} is not plain text", what);
}

void validate_files(const store::Manifest& manifest) {
  namespace file = vm::file;
  std::map<std::string, uint64_t> limits{{file::kDisk, manifest.maker.disk_mib * kMiB},
                                         {file::kMemory, manifest.maker.memory_mib * kMiB},
                                         {file::kKernel, kGiB},
                                         {file::kModules, 4 * kGiB},
                                         {file::kInitramfs, kGiB},
                                         {file::kState, 64 * kMiB}};
  for (size_t i = 0; i < manifest.maker.layers.size(); ++i) limits[wire::layer_drive(i)] = 1024 * kGiB;
  if (manifest.files.size() != limits.size())
    fail(Code::invalid_request,
         "it does not have a snapshot's files: its manifest lists too many or too few");
  for (const auto& [name, limit] : limits) {
    const auto found = manifest.files.find(name);
    const uint64_t least = name == file::kDisk || name == file::kMemory ? limit : 1;
    if (found == manifest.files.end() || found->second.bytes < least || found->second.bytes > limit)
      fail(Code::invalid_request, "its file '{}' is missing, or has a wrong size", name);
  }
}

// All of it is a stranger's. The saved state is not examined here: only a jailed VMM ever reads that.
void validate_import(const store::ArchiveHeader& header, const node::Capacity& capacity) {
  const MachineSpec& maker = header.manifest.maker;
  if (maker.architecture != arch::kName)
    fail(Code::snapshot_incompatible, "the snapshot is for the architecture {}", quote(maker.architecture));
  capacity.require_room_for(size_of(maker));
  if (maker.layers.empty() || maker.layers.size() > kMostLayers)
    fail(Code::invalid_request, "its image must have from 1 to {} layers", kMostLayers);
  if (maker.volumes.size() > kMostVolumes)
    fail(Code::invalid_request, "it has drives for more than {} volumes", kMostVolumes);
  validate_files(header.manifest);
  for (const auto& text : {maker.engine, maker.engine_version, maker.cpu, maker.kernel})
    validate_text("manifest", text);
  const InheritedConfig& config = header.heritage;
  validate_template_name(config.template_name);
  if (!config.template_digest.empty()) validate_text("template's digest", config.template_digest);
  validate_defaults(config.defaults);
  if (config.damage) validate_text("note of damage", *config.damage);
  validate_env(config.env);
  validate_env(config.placeholders);
  validate_workdir(config.workdir);
  for (const auto& [variable, placeholder] : config.placeholders) {
    if (!policy::is_placeholder(placeholder))
      fail(Code::invalid_request, "{} is not a placeholder for a secret", quote(placeholder));
  }
}

// A sandbox reports the digest of its image, which comes from those of the layers.
void verify_image(const Path& folder, const MachineSpec& maker) {
  for (size_t i = 0; i < maker.layers.size(); ++i) {
    if (maker.layers[i] != sha256_of_file(folder / wire::layer_drive(i)))
      fail(Code::snapshot_damaged, "the snapshot is damaged: its image does not match its digest");
  }
}

Task<> send_archive(const SnapshotRecord& record, const Path& folder, const Snapshots::AsyncSink& sink) {
  const auto manifest =
      co_await offload_bulk([&] { return store::verify_snapshot(folder, store::VerifyLevel::full); });
  co_await offload_bulk([&] { verify_image(folder, manifest.maker); });
  store::ArchiveWriter writer(folder, {manifest, record.heritage});
  for (;;) {
    const std::string piece = co_await offload([&] { return writer.next(); });
    if (piece.empty()) co_return;
    co_await sink(piece);
  }
}

EventRecord event_of(const SnapshotRecord& snapshot, const std::string& change, const Cause& cause) {
  return {snapshot.project, "snapshot." + change, snapshot.id, snapshot.name, snapshot.labels, cause};
}

}  // namespace

Task<> Snapshots::recover() {
  if (catalog_.is_shared()) co_return;
  for (const auto& record : co_await offload([&] { return catalog_.all_snapshots(); }))
    claims_.emplace(record.id, quotas_.claim_existing(record.project, footprint_of(record)));
  co_await offload([&] {
    for (const auto& id : node_.artifacts().snapshot_ids()) {
      if (!claims_.contains(id)) node_.artifacts().remove_snapshot(id);
    }
  });
}

Task<> Snapshots::run_expiry_loop() {
  for (;;) {
    const uint64_t seen = published_;
    Duration pause = 1min;
    for (const auto& [project, id, due_at] :
         co_await offload_query([&] { return catalog_.snapshots_due_by(now_ms() + pause.count()); })) {
      if (due_at > now_ms()) {
        pause = std::min(pause, Duration(due_at - now_ms()));
        continue;
      }
      const auto error = co_await attempt(remove(project, id, {CauseKind::deadline, "its time was up"}));
      if (error && error->code() != Code::snapshot_not_found)
        report(fmt::format("cannot remove {}, whose time is up: {}", id, error->what()));
    }
    if (seen == published_) co_await race(one_published_.wait(), sleep_for(pause));
  }
}

SnapshotRecord Snapshots::look_up(const std::string& project, const std::string& id_or_name) {
  auto record = catalog_.find_snapshot(project, id_or_name);
  if (!record) {
    fail(Code::snapshot_not_found, "there is no snapshot {}: airlock snapshot ls shows those that exist",
         quote(id_or_name));
  }
  return std::move(*record);
}

Task<SnapshotRecord> Snapshots::find(std::string project, std::string id_or_name) {
  co_return co_await offload_query([&] { return look_up(project, id_or_name); });
}

Task<std::optional<SnapshotRecord>> Snapshots::find_if_present(std::string project, std::string id_or_name) {
  co_return co_await offload_query([&] { return catalog_.find_snapshot(project, id_or_name); });
}

Task<Page<SnapshotRecord>> Snapshots::list(std::string project, SnapshotFilter filter, PageRequest page) {
  co_return co_await offload_query([&] {
    if (const auto named = filter.sandbox ? catalog_.find_sandbox_id(project, *filter.sandbox) : std::nullopt)
      filter.sandbox = named;
    return catalog_.list_snapshots(project, filter, page);
  });
}

Task<SnapshotRecord> Snapshots::plan(std::string project, api::CreateSnapshot spec) {
  validate_labels(spec.labels);
  validate_duration("ttl_ms", spec.ttl_ms);
  if (spec.name) {
    validate_name("snapshot", *spec.name, kSnapshotIdPrefix);
    const auto taken = [&] {
      return catalog_.find_template(project, *spec.name) || catalog_.find_snapshot(project, *spec.name);
    };
    if (co_await offload(taken))
      fail(Code::name_taken, "there is already a snapshot or a template named {}", quote(*spec.name));
  }
  SnapshotRecord record{project, random_id(kSnapshotIdPrefix), spec.name, spec.labels, now_ms()};
  if (spec.ttl_ms > 0) record.expires_at = record.created_at + spec.ttl_ms;
  co_return record;
}

Task<SnapshotRecord> Snapshots::create(Actor actor, Sandbox& sandbox, api::CreateSnapshot spec) {
  const auto activity = sandbox.keep_awake();
  const Cause cause = Cause::request_of(actor);
  SnapshotRecord record = co_await plan(sandbox.record().project, spec);
  co_await shield(node_.with_scratch_folder(
      [&](Path draft) { return capture(std::move(draft), sandbox.life(), record, cause); }));
  co_return record;
}

Task<> Snapshots::capture(Path draft, Lifecycle& sandbox, SnapshotRecord& record, const Cause& cause) {
  record.maker = node::machine_spec_of(sandbox.record());
  auto claim = quotas_.claim(record.project, footprint_of(record));
  const auto taken = co_await sandbox.capture(draft, Lifecycle::Purpose::snapshot);
  record.sandbox = taken.sandbox.id;
  record.heritage = inherited_config_of(taken.sandbox);
  record.maker = node::machine_spec_of(taken.sandbox);
  co_await offload_bulk([&] {
    if (!taken.sealed) return node::seal_capture(draft, record.maker);
    record.maker = store::verify_snapshot(draft, store::VerifyLevel::quick).maker;
  });
  co_await publish(draft, record, std::move(claim), cause, taken.sandbox.diff_base, taken.sandbox.host);
  sandbox.note_stored_copy(record.id, taken.sandbox);
}

Task<> Snapshots::publish(const Path& draft, const SnapshotRecord& record, Quotas::Claim claim,
                          const Cause& cause, std::string diff_base, std::optional<std::string> host) {
  claim.resize(footprint_of(record));
  auto error = co_await attempt(
      offload_bulk([&] { node_.artifacts().put_snapshot(record.id, draft, {record.project, diff_base}); }));
  if (!error) {
    error =
        co_await attempt(events_.commit(event_of(record, "created", cause), [&](const EventRecord& event) {
          catalog_.save(record, event, host);
        }));
  }
  if (error) {
    co_await try_to("remove the files of " + record.id,
                    offload([&] { node_.artifacts().remove_snapshot(record.id); }));
    throw Error(*error);
  }
  // Any host of a cluster may remove the snapshot, so only the catalog counts it there.
  if (!catalog_.is_shared()) claims_.emplace(record.id, std::move(claim));
  if (record.expires_at) wake_expiry_loop();
}

void Snapshots::wake_expiry_loop() {
  ++published_;
  one_published_.notify_all();
}

Task<SnapshotRecord> Snapshots::import_from(Actor actor, api::CreateSnapshot spec, vm::AsyncSource source) {
  SnapshotRecord record = co_await plan(actor.project, spec);
  const Cause cause = Cause::request_of(actor);
  co_await node_.with_scratch_folder(
      [&](Path draft) { return receive(std::move(draft), source, record, cause); });
  co_return record;
}

Task<> Snapshots::receive(Path draft, const vm::AsyncSource& source, SnapshotRecord& record,
                          const Cause& cause) {
  store::ArchiveReader reader(draft, [&](const auto& header) {
    validate_import(header, node::Capacity::measure(node_.layout()));
    record.maker = header.manifest.maker;
    for (const auto& [name, file] : header.manifest.files) {
      if (name != vm::file::kDisk && name != vm::file::kMemory) record.imported_bytes += file.bytes;
    }
  });
  Quotas::Claim claim(quotas_, record.project);
  std::string gathered;
  for (bool more = true; more;) {
    const std::string_view piece = co_await source();
    more = !piece.empty();
    gathered += piece;
    if (more && gathered.size() < 4 * kMiB) continue;
    co_await offload([&] {
      const auto room = node_.disk().promise(gathered.size());
      reader.feed(gathered);
    });
    gathered.clear();
    claim.resize(footprint_of(record));
  }
  co_await offload_bulk([&] {
    record.heritage = reader.finish().heritage;
    verify_image(draft, record.maker);
    node::seal_capture(draft, record.maker);
  });
  co_await shield(publish(draft, record, std::move(claim), cause));
}

Task<> Snapshots::export_to(std::string project, std::string id_or_name, AsyncSink sink) {
  co_await with_files(project, id_or_name, [&](const auto& record, const Path& folder) {
    return send_archive(record, folder, sink);
  });
}

Task<> Snapshots::with_files(std::string project, std::string id_or_name, Work work) {
  co_await node_.with_scratch_folder(
      [&](Path folder) { return link_then(std::move(folder), project, id_or_name, work); });
}

Task<> Snapshots::link_then(Path folder, const std::string& project, const std::string& id_or_name,
                            const Work& work) {
  // First, since a download must not hold the lock.
  if (catalog_.is_shared())
    co_await offload_bulk([&] { node_.artifacts().prefetch_snapshot(look_up(project, id_or_name).id); });
  const auto record = co_await offload([&] {
    const std::scoped_lock lock(links_mutex_);
    auto found = look_up(project, id_or_name);
    if (being_removed_.contains(found.id))
      fail(Code::snapshot_not_found, "the snapshot {} is being removed", quote(id_or_name));
    // If its files are missing, the check of them says so.
    node_.artifacts().get_snapshot(found.id, folder);
    return found;
  });
  co_await work(record, folder);
}

Task<> Snapshots::remove(std::string project, std::string id_or_name, Cause cause) {
  co_await shield(erase(project, id_or_name, cause));
}

Task<> Snapshots::erase(const std::string& project, const std::string& id_or_name, const Cause& cause) {
  const SnapshotRecord record = co_await find(project, id_or_name);
  const auto remove_row = [&] {
    return events_.commit(event_of(record, "removed", cause), [&](const EventRecord& event) {
      catalog_.remove_snapshot(project, record.id, event);
    });
  };
  const auto error = co_await attempt(remove_row());
  if (error && error->code() != Code::disk_full) throw Error(*error);
  if (!error) claims_.erase(record.id);
  co_await offload([&] {
    // Whoever has found the row has also linked its files once this lock is free.
    const std::scoped_lock lock(links_mutex_);
    being_removed_.insert(record.id);
  });
  co_await offload_bulk([&] { node_.artifacts().remove_snapshot(record.id); });
  // If the catalog's disk was full, the files have made room.
  if (error) co_await remove_row();
  claims_.erase(record.id);
  co_await offload([&] {
    const std::scoped_lock lock(links_mutex_);
    being_removed_.erase(record.id);
  });
}

}  // namespace airlock::service
