#include "audit/journal.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/os/files.h"
#include "base/random.h"
#include "base/units.h"

namespace airlock::audit {
namespace {

// One line of a journal. Without a record, it says that the log has the one with that id.
struct JournalEntry {
  uint64_t id = 0;
  std::optional<AuditRecord> record;
};
BOOST_DESCRIBE_STRUCT(JournalEntry, (), (id, record))

// Each starts with a line break, so that it stands even after one that was cut short.
void append_entry(std::string& lines, uint64_t id, const AuditRecord* record) {
  append_json(lines += "\n{\"id\":", id);
  if (record != nullptr) append_json_object(lines += ",\"record\":", *record, JsonFields::changed);
  lines += '}';
}

std::optional<JournalEntry> parse_entry(std::string_view line) {
  try {
    return decode<JournalEntry>(line);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void recover_journal(const Log& log, const Path& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // Another reader may have been quicker, or a living shim may have begun a new file.
  if (!file || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 || !is_file_at(path, file.get())) return;
  std::map<uint64_t, AuditRecord> unfinished;
  const std::string text = read_file(path);
  for (const auto line : split(text, '\n')) {
    const auto entry = parse_entry(line);
    if (entry) unfinished.erase(entry->id);
    if (entry && entry->record) unfinished[entry->id] = *entry->record;
  }
  for (auto& [id, record] : unfinished) {
    record.reason = "it was under way when the sandbox's shim was killed, so its outcome is not known";
    log.append(to_line(record));
  }
  fs::remove(path);
}

}  // namespace

Journal::~Journal() {
  if (file_ && records_.empty()) ::unlink(path_.c_str());
}

// The file gets its name only when it is locked, or it would look abandoned.
void Journal::start_new_file() {
  std::error_code ignored;
  fs::create_directory(folder_, ignored);
  if (path_.empty()) path_ = folder_ / (random_id("shim-") + ".journal");
  const Path draft = path_.native() + ".new";
  Fd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  check(::flock(file.get(), LOCK_EX), "lock {}", draft.native());
  std::string lines;
  for (const auto& [id, record] : records_) append_entry(lines, id, &record);
  write_all(file.get(), lines);
  check(::rename(draft.c_str(), path_.c_str()), "rename {}", draft.native());
  file_ = std::move(file);
  bytes_ = 0;
}

void Journal::write(const std::string& lines) {
  if (lines.empty()) return;
  if (!file_ || bytes_ > kMiB) start_new_file();
  // After a failure the file may hold some of the lines, so the next write begins a new one.
  const uint64_t bytes_before = std::exchange(bytes_, UINT32_MAX);
  write_all(file_.get(), lines);
  bytes_ = bytes_before + lines.size();
}

void Journal::add(Entries entries) {
  const std::string time = format_time(now_ms());
  std::string lines;
  for (auto& [id, record] : entries) {
    record.time = time;
    append_entry(lines, id, &record);
  }
  write(lines);
  for (auto& [id, record] : entries) records_.insert_or_assign(id, std::move(record));
}

void Journal::remove(std::span<const uint64_t> ids) noexcept {
  try {
    std::string lines;
    for (const uint64_t id : ids) {
      if (records_.erase(id) > 0) append_entry(lines, id, nullptr);
    }
    write(lines);
  } catch (const std::exception&) {
    // If the shim is killed before the next file is begun, the log will have these records twice.
    bytes_ = UINT32_MAX;
  }
}

void recover_journals(const Log& log) {
  std::error_code missing;
  const std::vector<Path> paths{fs::directory_iterator(log.folder(), missing), {}};
  for (const Path& path : paths) {
    if (path.extension() == ".journal") recover_journal(log, path);
  }
}

}  // namespace airlock::audit
