#include "store/artifacts/s3/bucket_artifacts.h"

#include "base/digest.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "store/artifacts/local_artifacts.h"
#include "store/artifacts/manifest.h"
#include "store/storage.h"

namespace airlock::store {
namespace {

// The name of the one file in an artifact that is a single file.
constexpr const char* kOnlyFile = "file";
// A download leaves this much to running guests.
constexpr uint64_t kDownloadReserveBytes = 256 * kMiB;
// Each VMM has a uid of its own. The folders above keep other users out.
constexpr auto kReadOnlyForAll = fs::perms(0444);

std::string object_key(const PackName& pack, size_t part) {
  return fmt::format("{}/{}/{}", pack.project.empty() ? "shared" : "projects/" + pack.project, pack.id, part);
}

// Those that go into a snapshot's chain of packs.
std::vector<std::string> own_files_in(const Manifest& manifest) {
  std::vector<std::string> names{kManifestFile};
  for (const auto& [name, file] : manifest.files) {
    if (file.checksum) names.push_back(name);
  }
  return names;
}

void empty_folder(const Path& folder) {
  for (const auto& entry : std::vector<Path>(fs::directory_iterator(folder), {})) fs::remove(entry);
}

}  // namespace

PackKey BucketArtifacts::key_of(const PackName& pack) const {
  return {from_hex(vault_.derive_key("packs of the project " + pack.project)).value(), pack.id};
}

void BucketArtifacts::one_at_a_time(const std::string& name, const std::function<void()>& transfer) {
  std::unique_lock lock(mutex_);
  transfer_ended_.wait(lock, [&] { return transfers_.insert(name).second; });
  lock.unlock();
  const ScopeExit release([&] {
    lock.lock();
    transfers_.erase(name);
    transfer_ended_.notify_all();
  });
  transfer();
}

PackName BucketArtifacts::upload(const std::string& project, const std::map<std::string, PackedFile>& files) {
  PackName pack{project, random_text(26)};
  table_.begin_pack(pack);
  write_pack(key_of(pack), files,
             [&](size_t index, std::string_view part) { bucket_.put(object_key(pack, index), part); });
  return pack;
}

void BucketArtifacts::make_room_for(uint64_t bytes) {
  const disk::Space space = space_of(layout_);
  const auto has_room = [&] { return space.writable_bytes() >= bytes + kDownloadReserveBytes; };
  if (!has_room()) space.adjust_pool(bytes);
  if (!has_room()) cache_.evict(0ms);
  if (!has_room())
    fail(Code::disk_full,
         "the state folder's disk has only {} free, which is too little for a download from the bucket",
         format_bytes(space.free_bytes()));
}

void BucketArtifacts::download(const PackName& pack, const Path& folder) {
  apply_pack(
      key_of(pack), [&](size_t index) { return bucket_.get(object_key(pack, index)); }, folder,
      [this](size_t bytes) { make_room_for(bytes); });
}

Artifact BucketArtifacts::put_file(const std::string& project, const Path& file) {
  // A read-only volume is mostly holes. A layer must keep the digest that its templates know it by.
  const bool is_volume = file.filename().native().starts_with("volume");
  const std::string digest = cache_.digest_of(file, is_volume ? sparse_sha256_of_file : sha256_of_file);
  const auto id_in = [&](const std::string& scope) { return fmt::format("file-{}-{}", digest, scope); };
  std::optional<Artifact> stored;
  one_at_a_time(id_in(project), [&] {
    // Never another project's, whose key and whose removal are that project's own.
    stored = table_.find(id_in(""));
    if (!stored) stored = table_.find(id_in(project));
    if (stored) return;
    stored = {id_in(project), project, {}, {{kOnlyFile, {digest, upload(project, {{kOnlyFile, {file}}})}}}};
    table_.add(*stored, digest);
  });
  return stored.value();
}

void BucketArtifacts::get_file(const StoredFile& file, const Path& to) {
  one_at_a_time(file.digest, [&] {
    std::error_code missing;
    fs::create_hard_link(layout_.layer(file.digest), to, missing);
    if (!missing || cache_.link_file(file.digest, to)) return;
    const auto draft = OwnedFolder::temporary(layout_.daemon_scratch());
    download(file.pack, draft.path());
    fs::permissions(draft.path() / kOnlyFile, kReadOnlyForAll);
    // A suspended sandbox that links to it must find it whole after a power cut.
    sync_path(draft.path() / kOnlyFile);
    cache_.add_file(file.digest, draft.path() / kOnlyFile);
    fs::rename(draft.path() / kOnlyFile, to);
  });
}

std::vector<PackName> BucketArtifacts::find_parent(const SnapshotOrigin& origin, const Path& into) {
  const auto parent = origin.parent.empty() ? std::nullopt : table_.find(origin.parent);
  if (!parent || parent->chain.size() >= kLongestChain ||
      (!parent->project.empty() && parent->project != origin.project) ||
      !cache_.link_snapshot(parent->chain.back().id, into))
    return {};
  try {
    // A difference from a damaged copy would not give the same files on another host.
    verify_own_files(into, VerifyLevel::full);
    return parent->chain;
  } catch (const Error& error) {
    report(fmt::format("dropping the cached copy of {}: {}", parent->id, error.what()));
    cache_.drop_snapshot(parent->chain.back().id);
    return {};
  }
}

void BucketArtifacts::put_snapshot(const std::string& id, const Path& folder, const SnapshotOrigin& origin) {
  if (table_.find(id)) return;
  const Manifest manifest = verify_snapshot(folder, VerifyLevel::quick);
  const auto parent = OwnedFolder::temporary(layout_.daemon_scratch());
  Artifact snapshot{id, origin.project, find_parent(origin, parent.path())};
  for (const auto& [name, file] : manifest.files) {
    if (!file.checksum) snapshot.files[name] = put_file(origin.project, folder / name).files.at(kOnlyFile);
  }
  std::map<std::string, PackedFile> own;
  for (const auto& name : own_files_in(manifest)) {
    own[name].path = folder / name;
    if (!snapshot.chain.empty() && fs::exists(parent.path() / name)) own[name].parent = parent.path() / name;
  }
  snapshot.chain.push_back(upload(origin.project, own));
  table_.add(snapshot);
  cache_.add_snapshot(snapshot.chain.back().id, folder, own_files_in(manifest));
}

void BucketArtifacts::assemble(const Artifact& snapshot, const Path& into, bool may_use_cache) {
  const auto base = OwnedFolder::temporary(layout_.daemon_scratch());
  size_t have = may_use_cache ? snapshot.chain.size() : 0;
  while (have > 0 && !cache_.link_snapshot(snapshot.chain[have - 1].id, base.path())) --have;
  if (have == snapshot.chain.size()) {
    share_files(base.path(), into);
    verify_own_files(into, VerifyLevel::quick);
    return;
  }
  for (const auto& entry : fs::directory_iterator(base.path())) {
    make_room_for(allocated_bytes(entry));
    clone_file(entry, into / entry.path().filename());
  }
  for (const auto& pack : std::span(snapshot.chain).subspan(have)) download(pack, into);
  const auto names = own_files_in(verify_own_files(into, VerifyLevel::full));
  for (const auto& name : names) fs::permissions(into / name, kReadOnlyForAll);
  cache_.add_snapshot(snapshot.chain.back().id, into, names);
}

void BucketArtifacts::fetch(const Artifact& snapshot, const Path& into) {
  one_at_a_time(snapshot.id, [&] {
    try {
      assemble(snapshot, into, /*may_use_cache=*/true);
    } catch (const Error& error) {
      if (error.code() != Code::snapshot_damaged) throw;
      // The damage may be this host's, and not the bucket's.
      empty_folder(into);
      cache_.drop_snapshot(snapshot.chain.back().id);
      assemble(snapshot, into, /*may_use_cache=*/false);
    }
  });
  for (const auto& [name, file] : snapshot.files) get_file(file, into / name);
}

bool BucketArtifacts::prefetch_snapshot(const std::string& id) {
  const auto snapshot = table_.find(id);
  if (snapshot) fetch(*snapshot, OwnedFolder::temporary(layout_.daemon_scratch()).path());
  return snapshot.has_value();
}

void BucketArtifacts::get_snapshot(const std::string& id, const Path& into) {
  if (const auto snapshot = table_.find(id)) fetch(*snapshot, into);
}

void BucketArtifacts::put_layer(const std::string& digest, const Path& file) {
  LocalArtifacts(layout_).put_layer(digest, file);
}

std::string BucketArtifacts::share_layer(const std::string& project, const std::string& digest) {
  const Path layer = get_layer(digest);
  cache_.add_file(digest, layer);
  return put_file(project, layer).id;
}

Path BucketArtifacts::get_layer(const std::string& digest) {
  const auto stored = fs::exists(layout_.layer(digest)) ? std::nullopt : table_.find_by_digest(digest);
  if (stored) {
    const auto draft = OwnedFolder::temporary(layout_.daemon_scratch());
    get_file(stored->files.at(kOnlyFile), draft.path() / kOnlyFile);
    put_layer(digest, draft.path() / kOnlyFile);
  }
  return layout_.layer(digest);
}

void BucketArtifacts::put_folder(const std::string& id, const std::string& project, const Path& folder) {
  if (table_.find(id)) return;
  Artifact artifact{id, project};
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory())
      artifact.files[entry.path().lexically_relative(folder)] = put_file(project, entry).files.at(kOnlyFile);
  }
  table_.add(artifact);
}

void BucketArtifacts::get_folder(const std::string& id, const Path& into) {
  const auto artifact = table_.find(id);
  if (!artifact) fail(Code::snapshot_damaged, "the cluster's catalog has lost {}", id);
  for (const auto& [name, file] : artifact->files) {
    if (name.starts_with('/') || contains(name, ".."))
      fail(Code::snapshot_damaged, "{} names a file outside its folder", id);
    fs::create_directories((into / name).parent_path());
    get_file(file, into / name);
  }
}

void BucketArtifacts::collect(Duration unused_for) {
  for (auto packs = table_.condemn_unused(unused_for); !packs.empty();
       packs = table_.condemn_unused(unused_for)) {
    for (const auto& pack : packs) {
      // From the last part to the first, so that whoever goes on after a crash finds all that are left.
      size_t parts = 0;
      while (bucket_.has(object_key(pack, parts))) ++parts;
      while (parts > 0) bucket_.remove(object_key(pack, --parts));
      table_.forget_pack(pack);
    }
  }
}

}  // namespace airlock::store
