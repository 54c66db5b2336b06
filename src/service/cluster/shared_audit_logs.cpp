#include "service/cluster/shared_audit_logs.h"

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "audit/journal.h"
#include "base/random.h"
#include "base/text.h"

namespace airlock::service {
namespace {

// In a project's folder: what has been taken from its logs and is not yet stored, as TIME-RANDOM.LOG.
constexpr const char* kOutbox = "outbox";
// Beside the projects' folders: when each project that this host has heard of was created.
constexpr const char* kKnownProjectsFile = "+projects.json";
constexpr const char* kChunkFile = "records";
// Compressed. A longer chunk goes to the bucket.
constexpr size_t kLongestChunkInCatalog = 32 * kKiB;
constexpr size_t kChunksInTransaction = 256;

std::vector<Path> sorted_entries(const Path& folder) {
  std::error_code missing;
  std::vector<Path> paths{fs::directory_iterator(folder, missing), {}};
  std::ranges::sort(paths);
  return paths;
}

std::string purpose_of_chunk(const std::string& project, const std::string& id) {
  return fmt::format("audit records {} of {}", id, project);
}

std::string compressed(std::string_view plain) {
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  const size_t size = ZSTD_compress(packed.data(), packed.size(), std::to_address(plain.begin()),
                                    plain.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0)
    fail(Code::internal, "cannot compress audit records: {}", ZSTD_getErrorName(size));
  packed.resize(size);
  return packed;
}

// The serial keeps the chunks of one log in order.
Path next_in_outbox(const Path& outbox, const std::string& id, int64_t& serial) {
  return outbox / fmt::format("{:016}-{}.{}", ++serial, random_text(16), id);
}

}  // namespace

store::AuditChunk SharedAuditLogs::store_chunk(const std::string& project, const Path& file) {
  std::string lines = read_file(file, SIZE_MAX);
  // A full disk can cut a line short, and the next must not run on from it.
  if (!lines.ends_with('\n')) lines += '\n';
  const std::string packed = compressed(lines);
  const std::string name = file.filename();
  const auto [id, log] = cut(name, '.');
  store::AuditChunk chunk{.id = std::string(id),
                          .log = std::string(log.value()),
                          .bytes = std::ssize(lines),
                          .stored_bytes = std::ssize(packed)};
  if (packed.size() <= kLongestChunkInCatalog) {
    chunk.sealed = encode(vault_.seal(packed, purpose_of_chunk(project, chunk.id)));
  } else {
    const auto draft = OwnedFolder::temporary(scratch_);
    write_file(draft.path() / kChunkFile, packed);
    artifacts_.put_folder(*(chunk.artifact = "audit-" + chunk.id), project, draft.path());
  }
  return chunk;
}

std::string SharedAuditLogs::read_chunk(const std::string& project, const store::AuditChunk& chunk) const {
  std::string packed;
  if (chunk.sealed) {
    packed = vault_.open(decode<Sealed>(*chunk.sealed), purpose_of_chunk(project, chunk.id));
  } else {
    const auto draft = OwnedFolder::temporary(scratch_);
    artifacts_.get_folder(chunk.artifact.value(), draft.path());
    packed = read_file(draft.path() / kChunkFile);
  }
  std::string lines(chunk.bytes, '\0');
  if (ZSTD_decompress(lines.data(), lines.size(), packed.data(), packed.size()) != lines.size())
    fail(Code::internal, "the audit records {} are damaged", chunk.id);
  return lines;
}

std::map<std::string, int64_t> SharedAuditLogs::ship_now(const std::string& project) {
  const Path outbox = folder() / project / kOutbox;
  const auto waiting = sorted_entries(outbox);
  int64_t serial = now_ms() * 1000;
  if (!waiting.empty())
    serial = std::max(
        serial, parse_integer<int64_t>(cut(waiting.back().filename().native(), '-').before).value_or(0));
  std::set<std::string> ids;
  for (const Path& path : sorted_entries(folder() / project)) {
    if (path.extension() == ".jsonl" || path.extension() == ".d") ids.insert(path.stem());
  }
  if (!ids.empty()) fs::create_directories(outbox);
  for (const auto& name : ids) {
    const std::string id = name == log(project, "").latest_file().stem() ? "" : name;
    audit::recover_journals(log(project, id));
    log(project, id).move_out([&] { return next_in_outbox(outbox, id, serial); });
    // It stays if a shim has its journal there. One that needs it later makes it again.
    ::rmdir(log(project, id).folder().c_str());
  }

  // A chunk that is stored twice, after a crash, counts once.
  std::map<std::string, int64_t> stored_bytes;
  const auto files = sorted_entries(outbox);
  for (std::span rest(files); !rest.empty();) {
    const auto batch = rest.first(std::min(rest.size(), kChunksInTransaction));
    std::vector<store::AuditChunk> chunks;
    for (const Path& file : batch) chunks.push_back(store_chunk(project, file));
    for (const auto& [id, bytes] : table_.append(project, chunks)) stored_bytes[id] = bytes;
    for (const Path& file : batch) fs::remove(file);
    rest = rest.subspan(batch.size());
  }
  return stored_bytes;
}

Task<> SharedAuditLogs::ship(std::string project) {
  const auto lock = co_await shipping_[project].lock();
  // Until it has its lease again, this host may not know that the project has been removed.
  if (boot_clock_ms() >= hosts_.lease_deadline())
    fail(Code::unavailable, "this host has no lease from the cluster's database");
  for (const auto& [id, bytes] : co_await offload([&] { return ship_now(project); })) {
    if (observer_) observer_(id, bytes);
  }
}

Task<> SharedAuditLogs::ship_all() {
  for (const Path& project : co_await offload([&] { return sorted_entries(folder()); })) {
    if (!project.filename().native().starts_with(kKnownProjectsFile)) co_await ship(project.filename());
  }
}

void SharedAuditLogs::set_aside_all_but(const std::vector<ProjectRecord>& projects) const {
  using CreationTimes = std::map<std::string, int64_t>;
  CreationTimes current;
  for (const auto& project : projects) current[project.name] = project.created_at;
  const Path file = folder() / kKnownProjectsFile;
  const auto known = fs::exists(file) ? decode<CreationTimes>(read_file(file, SIZE_MAX)) : CreationTimes();
  for (const auto& [name, created_at] : known) {
    if (!current.contains(name) || current.at(name) != created_at) AuditLogs::set_aside(name);
  }
  if (known != current) replace_file(file, encode(current), 0600);
}

audit::Reader SharedAuditLogs::open(const std::string& project, const std::string& id, int64_t offset,
                                    audit::Filter filter) const {
  const store::AuditLogRow row = table_.find(project, id).value_or(store::AuditLogRow());
  fs::create_directories(copies());
  const audit::Log copy(copies() / fmt::format("{}.jsonl", row.serial));
  const Fd copying = lock_file(Path(copy.latest_file()).replace_extension(".lock"));
  const Fd file = copy.open_latest();
  fs::last_write_time(copy.latest_file(), fs::file_time_type::clock::now());
  for (auto size = static_cast<int64_t>(fs::file_size(copy.latest_file())); size < row.bytes;) {
    // A copy that ended inside a chunk could never be completed.
    ScopeExit discard([&] { ::unlink(copy.latest_file().c_str()); });
    const auto chunks = table_.chunks_from(row.serial, size);
    if (chunks.empty() || chunks.front().start != size)
      fail(Code::internal, "the audit log of {} has a gap", quote(id));
    for (const auto& chunk : chunks) write_all(file.get(), read_chunk(project, chunk));
    size = chunks.back().start + chunks.back().bytes;
    discard.dismiss();
  }
  return {copy, offset, filter};
}

audit::Reader SharedAuditLogs::open_recent(const std::string& project, const std::string& id) const {
  const auto row = table_.find(project, id);
  return open(project, id, row ? table_.start_of_last(*row, audit::kSegmentBytes) : 0);
}

std::vector<std::string> SharedAuditLogs::ids_in(const std::string& project,
                                                 std::optional<int64_t> since) const {
  // The database's clock may differ from this host's.
  return table_.logs_written_since(project, since ? *since - Duration(1min).count() : 0);
}

// A removal goes on without this, as on a single host.
void SharedAuditLogs::note_removal(const std::string& project, const std::string& id,
                                   const LogOwner& owner) const {
  try {
    audit::recover_journals(log(project, id));
    table_.note_removal(project, id, owner.name, encode(owner));
  } catch (const std::exception& error) {
    report(fmt::format("cannot complete the audit log of {}: {}", id, error.what()));
  }
}

LogOwner SharedAuditLogs::removed_owner(const std::string& project, const std::string& id) const {
  const auto row = table_.find(project, id);
  return row && !row->owner.empty() ? decode<LogOwner>(row->owner) : LogOwner();
}

std::optional<std::string> SharedAuditLogs::find_removed(const std::string& project,
                                                         const std::string& id_or_name) const {
  return table_.find_removed(project, id_or_name);
}

uint64_t SharedAuditLogs::shipped_bytes(const std::string& project, const std::string& id) const {
  return table_.find(project, id).value_or(store::AuditLogRow()).stored_bytes;
}

void SharedAuditLogs::remove_expired() const {
  if (retention() > 0ms) table_.prune(retention());
}

void SharedAuditLogs::drop_unused_copies() const {
  for (const Path& path : sorted_entries(copies())) {
    if (path.extension() != ".jsonl" || fs::file_time_type::clock::now() - fs::last_write_time(path) < 10min)
      continue;
    fs::remove(path);
    fs::remove(Path(path).replace_extension(".lock"));
  }
}

}  // namespace airlock::service
