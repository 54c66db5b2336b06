#include "audit/journal.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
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
std::string entry_line(uint64_t id, const AuditRecord& record) {
  return fmt::format("\n{{\"id\":{},\"record\":{}}}", id, to_text(changed_fields(record)));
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
  for (const auto& [id, record] : records_) write_all(file.get(), entry_line(id, record));
  check(::rename(draft.c_str(), path_.c_str()), "rename {}", draft.native());
  file_ = std::move(file);
  bytes_ = 0;
}

void Journal::write(const std::string& line) {
  if (!file_ || bytes_ > kMiB) start_new_file();
  write_all(file_.get(), line);
  bytes_ += line.size();
}

void Journal::add(uint64_t id, const AuditRecord& record) {
  AuditRecord begun = record;
  begun.time = format_time(now_ms());
  write(entry_line(id, begun));
  records_[id] = std::move(begun);
}

void Journal::remove(uint64_t id) noexcept {
  if (records_.erase(id) == 0) return;
  try {
    write(fmt::format("\n{{\"id\":{}}}", id));
  } catch (const std::exception&) {
    // If the shim is killed before the next file is begun, the log will have this record twice.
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
