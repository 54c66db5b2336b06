// The part of Catalog that concerns volumes, and who writes them.
#include "model/validation.h"
#include "store/catalog/catalog.h"
#include "store/catalog/rows.h"

namespace airlock::store {

void no_such_volume(const std::string& id_or_name) {
  fail(Code::volume_not_found, "there is no volume {}: airlock volume ls shows those that exist",
       quote(id_or_name));
}

void Catalog::create_volume(const VolumeRecord& volume, const std::optional<EventRecord>& event) {
  change(volume.project, event, [&] {
    save_unique(database_, "volume", volume.name,
                "INSERT INTO volumes (project, id, name, record) VALUES (?, ?, ?, ?)",
                {volume.project, volume.id, volume.name, encode(volume)});
    store_footprint(database_, volume.project, volume.id, footprint_of(volume), QuotaCheck::enforce);
    keep_artifact(volume.id, volume.version);
  });
}

void Catalog::replace(const VolumeRecord& volume) {
  change(volume.project, {}, [&] {
    const auto old = database_.query("SELECT record FROM volumes WHERE id = ?", {volume.id});
    if (old.empty()) return create_volume(volume);
    database_.query("UPDATE volumes SET record = ?, revision = revision + 1 WHERE id = ?",
                    {encode_over(old[0].at(0), volume), volume.id});
    keep_artifact(volume.id, volume.version);
    if (const auto before = decode<VolumeRecord>(old[0].at(0)); before.version != volume.version)
      count_if_read(before);
  });
}

bool Catalog::is_read(const std::string& version) {
  return !database_.query("SELECT 1 FROM volume_readers WHERE version = ? LIMIT 1", {version}).empty();
}

// A version that is no longer its volume's latest takes up room of its own, until its last reader is removed.
void Catalog::count_if_read(const VolumeRecord& old) {
  if (is_read(old.version))
    store_footprint(database_, old.project, old.version, footprint_of(old), QuotaCheck::skip);
}

void Catalog::add_reader(const SandboxRecord& sandbox) {
  for (const VolumeMount& mount : sandbox.volumes) {
    if (mount.is_vacant() || !mount.read_only) continue;
    database_.query("INSERT INTO volume_readers VALUES (?, ?) ON CONFLICT DO NOTHING",
                    {mount.version, sandbox.id});
    if (const auto volume = find_volume(sandbox.project, mount.volume);
        !volume || volume->version != mount.version)
      count_if_read({.project = sandbox.project, .size_mib = mount.size_mib, .version = mount.version});
  }
}

void Catalog::update_as_writer(const SandboxRecord& writer, const VolumeRecord& volume,
                               const EventRecord& event) {
  change(volume.project, event, [&] {
    const auto stored = find_volume(volume.project, volume.id);
    const auto status = find_status({}, writer.id);
    if (!stored || stored->writer != writer.id || !status || status->host != writer.host)
      fail(Code::sandbox_moved, "sandbox {} has left this host, or no longer writes the volume {}", writer.id,
           quote(volume.name));
    replace(volume);
  });
}

void Catalog::require_no_writer(const VolumeRecord& volume) {
  if (!volume.writer) return;
  const auto writer = find_sandbox(*volume.writer);
  fail(Code::volume_in_use,
       "the volume {} is attached for writing to the sandbox {}{}, until that is removed. Others can only "
       "read it, with :ro",
       quote(volume.name), *volume.writer, writer && writer->name ? fmt::format(" ({})", *writer->name) : "");
}

void Catalog::attach_volumes(const SandboxRecord& sandbox) {
  add_reader(sandbox);
  for (const VolumeMount& mount : sandbox.volumes) {
    if (!mount.is_written()) continue;
    auto volume = find_volume(sandbox.project, mount.volume);
    if (!volume && !mount.source) no_such_volume(mount.name);
    if (!volume) {
      create_volume({sandbox.project,
                     mount.volume,
                     mount.name,
                     {},
                     sandbox.created_at,
                     mount.size_mib,
                     mount.source,
                     sandbox.id});
    } else if (volume->writer != sandbox.id) {
      require_no_writer(*volume);
      if (volume->version != mount.version)
        fail(Code::volume_in_use, "another sandbox has just written to the volume {}: try again",
             quote(volume->name));
      volume->writer = sandbox.id;
      replace(*volume);
    }
  }
}

void Catalog::release_volumes(const SandboxRecord& sandbox) {
  if (sandbox.volumes.empty()) return;
  for (const auto& row :
       database_.query("DELETE FROM volume_readers WHERE sandbox = ? RETURNING version", {sandbox.id})) {
    if (!is_read(row.at(0))) remove_footprint(database_, sandbox.project, row.at(0));
  }
  for (const VolumeMount& mount : sandbox.volumes) {
    auto volume = mount.is_written() ? find_volume(sandbox.project, mount.volume) : std::nullopt;
    if (!volume || volume->writer != sandbox.id) continue;
    volume->writer.reset();
    // A clone that has never been saved has no content but the sandbox's.
    volume->version.empty() ? delete_volume(*volume) : replace(*volume);
  }
}

std::optional<VolumeRecord> Catalog::find_volume(const std::string& project, const std::string& id_or_name) {
  return first_record<VolumeRecord>(database_.query(
      "SELECT record FROM volumes WHERE project = ?1 AND (id = ?2 OR name = ?2)", {project, id_or_name}));
}

Footprint Catalog::volume_usage_of(const std::string& project) {
  // The id of a version begins with its volume's.
  const auto rows =
      database_.query("SELECT coalesce(sum(disk_mib), 0) FROM footprints WHERE project = ? AND owner LIKE ?",
                      {project, std::string(kVolumeIdPrefix) + "%"});
  return {.disk_mib = static_cast<uint64_t>(integer_at(rows.at(0), 0))};
}

void Catalog::delete_volume(const VolumeRecord& volume) {
  database_.query("DELETE FROM volumes WHERE id = ?", {volume.id});
  remove_footprint(database_, volume.project, volume.id);
  keep_artifact(volume.id, "");
  count_if_read(volume);
}

VolumeRecord Catalog::remove_volume(const std::string& project, const std::string& id,
                                    const std::optional<EventRecord>& event) {
  std::optional<VolumeRecord> volume;
  change(project, event, [&] {
    volume = find_volume(project, id);
    if (!volume) no_such_volume(id);
    require_no_writer(*volume);
    delete_volume(*volume);
  });
  return *volume;
}

}  // namespace airlock::store
