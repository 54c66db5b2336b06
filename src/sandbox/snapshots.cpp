#include "sandbox/snapshots.h"

#include <algorithm>

#include "base/arch.h"
#include "base/files.h"
#include "base/random.h"
#include "base/units.h"
#include "sandbox/validation.h"
#include "store/snapshot_archive.h"

namespace airlock::sandbox {
namespace {

void validate_text(std::string_view what, std::string_view text) {
  if (text.empty() || text.size() > 256 || printable(text) != text)
    fail(Code::invalid_request, "its {} is not plain text", what);
}

void validate_files(const store::Manifest& manifest) {
  namespace file = vm::file;
  const std::map<std::string, uint64_t> limits{{file::kDisk, manifest.maker.disk_mib * kMiB},
                                               {file::kMemory, manifest.maker.memory_mib * kMiB},
                                               {file::kImage, 1024 * kGiB},
                                               {file::kKernel, kGiB},
                                               {file::kModules, 4 * kGiB},
                                               {file::kInitramfs, kGiB},
                                               {file::kState, 64 * kMiB}};
  if (manifest.files.size() != limits.size())
    fail(Code::invalid_request, "it does not have a snapshot's files");
  for (const auto& [name, limit] : limits) {
    const auto found = manifest.files.find(name);
    const uint64_t least = name == file::kDisk || name == file::kMemory ? limit : 1;
    if (found == manifest.files.end() || found->second.bytes < least || found->second.bytes > limit)
      fail(Code::invalid_request, "its file '{}' is missing, or has a wrong size", name);
  }
}

// All of it is a stranger's. The saved state is not examined here: only a jailed VMM ever reads that.
void validate_import(const store::ArchiveHeader& header, const Capacity& capacity) {
  const store::MachineSpec& maker = header.manifest.maker;
  if (maker.architecture != arch::kName)
    fail(Code::snapshot_incompatible, "the snapshot is for the architecture {}", quote(maker.architecture));
  capacity.require_room_for(size_of(maker));
  validate_files(header.manifest);
  if (maker.layers.size() != 1) fail(Code::invalid_request, "its image does not have one layer");
  for (const auto& text : {maker.engine, maker.engine_version, maker.cpu, maker.kernel, maker.layers[0]})
    validate_text("manifest", text);
  const store::InheritedConfig& heritage = header.heritage;
  validate_template_name(heritage.template_name);
  if (!heritage.template_digest.empty()) validate_text("template's digest", heritage.template_digest);
  validate_defaults(heritage.defaults);
  if (heritage.damage) validate_text("note of damage", *heritage.damage);
  validate_env(heritage.env);
  validate_env(heritage.placeholders);
  validate_workdir(heritage.workdir);
  for (const auto& [variable, placeholder] : heritage.placeholders) {
    if (!policy::is_placeholder(placeholder))
      fail(Code::invalid_request, "{} is not a placeholder", quote(placeholder));
  }
}

// A sandbox reports this digest as its image's.
void verify_image(const Path& folder, const store::MachineSpec& maker) {
  if (maker.layers != std::vector{sha256_of_file(folder / vm::file::kImage)})
    fail(Code::snapshot_damaged, "the snapshot is damaged: its image does not match its digest");
}

Task<> send_archive(const store::SnapshotRecord& record, const Path& folder,
                    const Snapshots::AsyncSink& sink) {
  const auto manifest =
      co_await offload([&] { return store::verify_snapshot(folder, store::VerifyLevel::full); });
  co_await offload([&] { verify_image(folder, manifest.maker); });
  store::ArchiveWriter writer(folder, {manifest, record.heritage});
  for (;;) {
    const std::string piece = co_await offload([&] { return writer.next(); });
    if (piece.empty()) co_return;
    co_await sink(piece);
  }
}

}  // namespace

store::InheritedConfig inherited_config_of(const store::SandboxRecord& sandbox) {
  return {sandbox.template_name,   sandbox.env,      sandbox.workdir, sandbox.placeholders,
          sandbox.template_digest, sandbox.defaults, sandbox.damage,  sandbox.has_guessed_at_token};
}

void inherit(const store::InheritedConfig& heritage, store::SandboxRecord& sandbox) {
  sandbox.template_name = heritage.template_name;
  sandbox.template_digest = heritage.template_digest;
  sandbox.defaults = heritage.defaults;
  sandbox.workdir = heritage.workdir;
  sandbox.damage = heritage.damage;
  // A rollback does not undo a guess, since the guest may have stored what it learned elsewhere.
  if (heritage.has_guessed_at_token) sandbox.has_guessed_at_token = true;
  for (const auto& [env, placeholder] : heritage.placeholders) sandbox.placeholders[env] = placeholder;
  for (auto& binding : sandbox.bindings)
    binding.placeholder = sandbox.placeholders.emplace(binding.env, binding.placeholder).first->second;
}

Task<> Snapshots::recover() {
  for (const auto& record : co_await offload([&] { return host_.catalog.all_snapshots(); }))
    claims_.emplace(record.id, host_.quotas.claim_existing(record.project, footprint_of(record)));
  co_await offload([&] {
    for (const auto& folder : std::vector<Path>{fs::directory_iterator(host_.layout.snapshots()), {}}) {
      if (!claims_.contains(folder.filename())) remove_tree(folder);
    }
  });
}

Task<> Snapshots::run_expiry_loop() {
  for (;;) {
    const uint64_t seen = published_;
    Duration pause = 1min;
    for (const auto& record : co_await offload([&] { return host_.catalog.all_snapshots(); })) {
      if (record.expires_at > now_ms()) {
        pause = std::min(pause, Duration(*record.expires_at - now_ms()));
      } else if (record.expires_at) {
        const auto error = co_await attempt(remove(record.project, record.id));
        if (error && error->code() != Code::snapshot_not_found)
          report(fmt::format("cannot remove {}, whose time is up: {}", record.id, error->what()));
      }
    }
    if (seen == published_) co_await race(one_published_.wait(), sleep_for(pause));
  }
}

store::SnapshotRecord Snapshots::look_up(const std::string& project, const std::string& id_or_name) {
  auto record = host_.catalog.find_snapshot(project, id_or_name);
  if (!record) {
    fail(Code::snapshot_not_found, "there is no snapshot {}: airlock snapshot ls shows those that exist",
         quote(id_or_name));
  }
  return std::move(*record);
}

Task<store::SnapshotRecord> Snapshots::find(std::string project, std::string id_or_name) {
  co_return co_await offload([&] { return look_up(project, id_or_name); });
}

Task<store::Page<store::SnapshotRecord>> Snapshots::list(std::string project, store::SnapshotFilter filter,
                                                         store::PageRequest page) {
  co_return co_await offload([&] {
    if (const auto named =
            filter.sandbox ? host_.catalog.find_sandbox_id(project, *filter.sandbox) : std::nullopt)
      filter.sandbox = named;
    return host_.catalog.list_snapshots(project, filter, page);
  });
}

Task<store::SnapshotRecord> Snapshots::plan(std::string project, SnapshotSpec spec) {
  validate_labels(spec.labels);
  validate_duration("ttl_ms", spec.ttl_ms);
  if (spec.name) {
    validate_name("snapshot", *spec.name, kSnapshotIdPrefix);
    const auto taken = [&] {
      return host_.catalog.find_template(project, *spec.name) ||
             host_.catalog.find_snapshot(project, *spec.name);
    };
    if (co_await offload(taken))
      fail(Code::name_taken, "there is already a snapshot or a template named {}", quote(*spec.name));
  }
  store::SnapshotRecord record{project, random_id(kSnapshotIdPrefix), spec.name, spec.labels, now_ms()};
  if (spec.ttl_ms > 0) record.expires_at = record.created_at + spec.ttl_ms;
  co_return record;
}

Task<store::SnapshotRecord> Snapshots::create(Lifecycle& sandbox, SnapshotSpec spec) {
  store::SnapshotRecord record = co_await plan(sandbox.record().project, spec);
  co_await shield(
      with_scratch_folder(host_, [&](Path draft) { return capture(std::move(draft), sandbox, record); }));
  co_return record;
}

Task<> Snapshots::capture(Path draft, Lifecycle& sandbox, store::SnapshotRecord& record) {
  record.maker = machine_spec_of(sandbox.record());
  auto claim = host_.quotas.claim(record.project, footprint_of(record));
  const auto taken = co_await sandbox.capture(draft);
  record.sandbox = taken.sandbox.id;
  record.heritage = inherited_config_of(taken.sandbox);
  record.maker = machine_spec_of(taken.sandbox);
  co_await offload([&] {
    if (!taken.sealed) return store::seal_snapshot(draft, record.maker, own_files());
    record.maker = store::verify_snapshot(draft, store::VerifyLevel::quick).maker;
  });
  co_await publish(draft, record, std::move(claim));
}

Task<> Snapshots::publish(const Path& draft, const store::SnapshotRecord& record, Quotas::Claim claim) {
  claim.resize(footprint_of(record));
  co_await offload([&] {
    const Path folder = host_.layout.snapshots() / record.id;
    std::error_code ignored;
    ScopeExit withdraw([&] { fs::remove_all(folder, ignored); });
    publish_folder(draft, folder);
    host_.catalog.save(record);
    withdraw.dismiss();
  });
  claims_.emplace(record.id, std::move(claim));
  host_.events.add(record.project, "snapshot.created", record.id, record.name);
  if (!record.expires_at) co_return;
  ++published_;
  one_published_.notify_all();
}

Task<store::SnapshotRecord> Snapshots::import_from(std::string project, SnapshotSpec spec,
                                                   vm::AsyncSource source) {
  store::SnapshotRecord record = co_await plan(project, spec);
  co_await with_scratch_folder(host_, [&](Path draft) { return receive(std::move(draft), source, record); });
  co_return record;
}

Task<> Snapshots::receive(Path draft, const vm::AsyncSource& source, store::SnapshotRecord& record) {
  store::ArchiveReader reader(draft, [&](const auto& header) {
    validate_import(header, Capacity::measure(host_.layout));
    record.maker = header.manifest.maker;
    for (const auto& [name, file] : header.manifest.files) {
      if (name != vm::file::kDisk && name != vm::file::kMemory) record.imported_bytes += file.bytes;
    }
  });
  Quotas::Claim claim(host_.quotas, record.project);
  std::string gathered;
  for (bool more = true; more;) {
    const std::string_view piece = co_await source();
    more = !piece.empty();
    gathered += piece;
    if (more && gathered.size() < 4 * kMiB) continue;
    co_await offload([&] {
      const auto room = host_.disk.promise(gathered.size());
      reader.feed(gathered);
    });
    gathered.clear();
    claim.resize(footprint_of(record));
  }
  co_await offload([&] {
    record.heritage = reader.finish().heritage;
    verify_image(draft, record.maker);
    store::seal_snapshot(draft, record.maker, own_files());
  });
  co_await shield(publish(draft, record, std::move(claim)));
}

Task<> Snapshots::export_to(std::string project, std::string id_or_name, AsyncSink sink) {
  co_await with_files(project, id_or_name, [&](const auto& record, const Path& folder) {
    return send_archive(record, folder, sink);
  });
}

Task<> Snapshots::with_files(std::string project, std::string id_or_name, Work work) {
  co_await with_scratch_folder(
      host_, [&](Path folder) { return link_then(std::move(folder), project, id_or_name, work); });
}

Task<> Snapshots::link_then(Path folder, const std::string& project, const std::string& id_or_name,
                            const Work& work) {
  const auto record = co_await offload([&] {
    const std::scoped_lock lock(links_mutex_);
    auto found = look_up(project, id_or_name);
    // If it is not there, the check of its files says so.
    if (const Path source = host_.layout.snapshots() / found.id; fs::exists(source))
      share_files(source, folder);
    return found;
  });
  co_await work(record, folder);
}

Task<> Snapshots::remove(std::string project, std::string id_or_name) {
  co_await shield(erase(project, id_or_name));
}

Task<> Snapshots::erase(const std::string& project, const std::string& id_or_name) {
  store::SnapshotRecord record;
  co_await offload([&] {
    std::unique_lock lock(links_mutex_);
    record = look_up(project, id_or_name);
    const std::string& id = record.id;
    try {
      host_.catalog.remove_snapshot(project, id);
    } catch (const Error& error) {
      if (error.code() != Code::disk_full) throw;
      // Removing its files is what will make room.
      remove_tree(host_.layout.snapshots() / id);
      host_.catalog.remove_snapshot(project, id);
    }
    lock.unlock();
    remove_tree(host_.layout.snapshots() / id);
  });
  claims_.erase(record.id);
  host_.events.add(project, "snapshot.removed", record.id, record.name);
}

}  // namespace airlock::sandbox
