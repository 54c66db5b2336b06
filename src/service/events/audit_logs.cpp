#include "service/events/audit_logs.h"

#include <algorithm>

#include "audit/journal.h"
#include "base/digest.h"
#include "base/os/files.h"
#include "base/text.h"

namespace airlock::service {
namespace {

constexpr std::string_view kProjectLog = "project";
constexpr std::string_view kOwnerFile = "sandbox.json";
constexpr size_t kMaxRecentCalls = 4096;
// A sandbox's log is usually rotated by its shim. One of release 0.1.0 keeps the file open, so the daemon
// rotates only past the 64 MiB at which that stops writing.
constexpr uint64_t kLateSegmentBytes = 80 * kMiB;

std::vector<Path> entries_of(const Path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), {}};
}

// Empty for a file that has gone.
std::optional<Duration> age_of(const Path& path) {
  std::error_code gone;
  const auto written = fs::last_write_time(path, gone);
  if (gone) return std::nullopt;
  return std::chrono::duration_cast<Duration>(fs::file_time_type::clock::now() - written);
}

}  // namespace

audit::Log AuditLogs::log(const std::string& project, const std::string& id) const {
  return audit::Log(folder_ / project / fmt::format("{}.jsonl", id.empty() ? kProjectLog : id));
}

void AuditLogs::create(const std::string& project, const std::string& id) const {
  fs::create_directories(folder_ / project);
  log(project, id).open_latest();
}

Task<> AuditLogs::append(std::string project, std::vector<std::string> ids, AuditRecord record) const {
  const std::string line = audit::to_line(std::move(record));
  const auto error = co_await attempt(offload([&] {
    fs::create_directories(folder_ / project);
    for (const auto& id : ids) {
      if (log(project, id).append(line, id.empty() ? audit::kSegmentBytes : kLateSegmentBytes))
        log(project, id).compress_segments();
    }
  }));
  if (error) report(std::string("cannot write to an audit log: ") + error->what());
}

bool AuditLogs::is_first_lately(const std::string& call) {
  if (recent_calls_.size() >= kMaxRecentCalls) recent_calls_.clear();
  const auto [entry, is_new] = recent_calls_.try_emplace(sha256(call));
  if (!is_new && elapsed_since(entry->second) < 1min) return false;
  entry->second = SteadyClock::now();
  return true;
}

audit::Reader AuditLogs::open(const std::string& project, const std::string& id, int64_t offset,
                              audit::Filter filter) const {
  fs::create_directories(folder_ / project);
  try {
    audit::recover_journals(log(project, id));
  } catch (const Error& error) {
    // On a full disk, what is in the log can still be read.
    report(fmt::format("cannot complete the audit log of {}: {}", id, error.what()));
  }
  return {log(project, id), offset, filter};
}

audit::Reader AuditLogs::open_recent(const std::string& project, const std::string& id) const {
  return open(project, id, log(project, id).latest_start());
}

std::vector<std::string> AuditLogs::ids_in(const std::string& project, std::optional<int64_t> since) const {
  std::vector<std::string> ids;
  for (const Path& path : entries_of(folder_ / project)) {
    const auto age = path.extension() == ".jsonl" ? age_of(path) : std::nullopt;
    if (age && (!since || now_ms() - (*age - 2s).count() >= *since))
      ids.push_back(path.stem() == kProjectLog ? "" : path.stem());
  }
  std::ranges::sort(ids);
  return ids;
}

// A removal goes on without these, since it may be what makes room on a full disk.
void AuditLogs::note_removal(const std::string& project, const std::string& id, const LogOwner& owner) const {
  const audit::Log removed = log(project, id);
  try {
    // It is kept from now on.
    fs::last_write_time(removed.latest_file(), fs::file_time_type::clock::now());
    audit::recover_journals(removed);
    if (!owner.name && owner.labels.empty()) return;
    fs::create_directory(removed.folder());
    write_file(removed.folder() / kOwnerFile, encode(owner));
    if (!owner.name) return;
    const Path link = folder_ / project / (*owner.name + ".name");
    fs::remove(link);
    fs::create_symlink(removed.latest_file().filename(), link);
  } catch (const std::exception& error) {
    report(fmt::format("cannot complete the audit log of {}: {}", id, error.what()));
  }
}

LogOwner AuditLogs::removed_owner(const std::string& project, const std::string& id) const {
  const std::string text = read_file_if_present(log(project, id).folder() / kOwnerFile).value_or("");
  // A crash or a full disk can leave it empty.
  return text.ends_with('}') ? decode<LogOwner>(text) : LogOwner();
}

std::optional<std::string> AuditLogs::find_removed(const std::string& project,
                                                   const std::string& id_or_name) const {
  if (id_or_name.empty() || id_or_name.size() > 128 || !is_word(id_or_name, "-_.")) return std::nullopt;
  if (id_or_name != kProjectLog && fs::exists(log(project, id_or_name).latest_file())) return id_or_name;
  const Path by_name = folder_ / project / (id_or_name + ".name");
  return fs::exists(by_name) ? std::optional<std::string>(fs::read_symlink(by_name).stem()) : std::nullopt;
}

void AuditLogs::set_aside(const std::string& project) const {
  // No project's name starts with a dot.
  if (fs::exists(folder_ / project))
    fs::rename(folder_ / project, folder_ / fmt::format(".{}-{}", project, now_ms()));
}

void AuditLogs::prune(const std::set<std::string>& living_ids) const {
  if (retention_ == 0ms) return;
  for (const Path& project : entries_of(folder_)) {
    const auto paths = entries_of(project);
    for (const Path& path : paths) {
      if (path.extension() == ".jsonl" && path.stem() != kProjectLog && !living_ids.contains(path.stem()) &&
          age_of(path) > retention_)
        audit::Log(path).remove();
    }
    for (const Path& path : paths) {
      if (path.extension() == ".name" && !fs::exists(path)) fs::remove(path);
    }
  }
}

void AuditLogs::copy_to(const Path& folder) const {
  fs::create_directories(folder);
  for (const Path& project : entries_of(folder_)) {
    fs::create_directory(folder / project.filename());
    for (const Path& path : entries_of(project)) {
      const Path copy = folder / project.filename() / path.filename();
      std::error_code gone;
      if (path.extension() == ".name") fs::copy_symlink(path, copy, gone);
      if (path.extension() == ".jsonl" && fs::exists(path)) audit::Log(path).copy_to(audit::Log(copy));
    }
  }
}

}  // namespace airlock::service
