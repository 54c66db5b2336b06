#include "sandbox/audit.h"

#include <algorithm>

#include <unistd.h>

#include "base/files.h"
#include "base/text.h"

namespace airlock::sandbox {

namespace {

// A full disk can cut a line short, and the next one then runs on from it.
bool is_whole(std::string_view line) {
  return line.starts_with("{\"time\":") && line.find("{\"time\":", 1) == std::string_view::npos;
}

}  // namespace

Path AuditLogs::file(const std::string& project, const std::string& id) const {
  return folder_ / project / ((id.empty() ? "project" : id) + ".jsonl");
}

void AuditLogs::create(const std::string& project, const std::string& id) const {
  fs::create_directories(folder_ / project);
  open_file(file(project, id), O_WRONLY | O_CREAT);
}

Task<> AuditLogs::append(std::string project, std::vector<std::string> ids, AuditRecord record) const {
  record.time = format_time(now_ms());
  const std::string line = to_valid_utf8(encode(record)) + "\n";
  const auto error = co_await attempt(offload([&] {
    fs::create_directories(folder_ / project);
    for (const auto& id : ids)
      write_all(open_file(file(project, id), O_WRONLY | O_CREAT | O_APPEND).get(), line);
  }));
  if (error) report(std::string("an audit record is lost: ") + error->what());
}

void AuditLogs::note_removal(const std::string& project, const std::string& id,
                             const std::optional<std::string>& name) const {
  std::error_code ignored;
  fs::last_write_time(file(project, id), fs::file_time_type::clock::now(), ignored);
  if (!name) return;
  const Path link = folder_ / project / (*name + ".name");
  fs::remove(link, ignored);
  fs::create_symlink(file(project, id).filename(), link, ignored);
}

std::optional<Path> AuditLogs::find_removed(const std::string& project, const std::string& id_or_name) const {
  if (id_or_name.empty() || id_or_name.size() > 128 || !is_word(id_or_name, "-_.")) return std::nullopt;
  Path by_id = file(project, id_or_name);
  if (by_id != file(project, "") && fs::exists(by_id)) return by_id;
  const Path by_name = folder_ / project / (id_or_name + ".name");
  return fs::exists(by_name) ? std::optional(by_name) : std::nullopt;
}

void AuditLogs::set_aside(const std::string& project) const {
  // No project's name starts with a dot.
  if (fs::exists(folder_ / project))
    fs::rename(folder_ / project, folder_ / fmt::format(".{}-{}", project, now_ms()));
}

void AuditLogs::prune(const std::set<std::string>& living_ids) const {
  if (retention_ == 0ms) return;
  const std::vector<Path> paths{fs::recursive_directory_iterator(folder_), {}};
  for (const Path& path : paths) {
    if (path.extension() == ".jsonl" && path.stem() != "project" && !living_ids.contains(path.stem()) &&
        fs::file_time_type::clock::now() - fs::last_write_time(path) > retention_)
      fs::remove(path);
  }
  for (const Path& path : paths) {
    if (path.extension() == ".name" && !fs::exists(path)) fs::remove(path);
  }
}

AuditReader::AuditReader(const Path& file, int64_t offset)
    : file_(open_file(file, O_RDONLY)), offset_(offset) {
  char before = '\n';
  if (offset != 0 && (::pread(file_.get(), &before, 1, offset - 1) != 1 || before != '\n')) {
    fail(Code::invalid_request, "'after' is not a cursor of this audit log");
  }
}

Task<std::vector<std::string>> AuditReader::read(size_t limit) {
  co_return co_await offload([&] {
    std::vector<std::string> records;
    // Far longer than the longest record that is written.
    std::string block(size_t{256} << 10, '\0');
    const int64_t far_enough = offset_ + static_cast<int64_t>(kPageBytes);
    for (int64_t before = -1;
         before != offset_ && records.size() < limit && (records.empty() || offset_ < far_enough);) {
      before = offset_;
      const ssize_t count =
          check(::pread(file_.get(), block.data(), block.size(), offset_), "read the audit log");
      auto lines = split(std::string_view(block).substr(0, count), '\n');
      lines.pop_back();  // Empty, or not yet complete.
      lines.resize(std::min(lines.size(), limit - records.size()));
      for (const auto line : lines) {
        if (is_whole(line)) records.emplace_back(line);
        offset_ += static_cast<int64_t>(line.size()) + 1;
      }
    }
    return records;
  });
}

// Not with inotify, of which all readers together could have only 128.
Task<> AuditReader::wait_for_more() {
  const auto size = [&] { return check(::lseek(file_.get(), 0, SEEK_END), "measure the audit log"); };
  while (size() == seen_size_) co_await sleep_for(100ms);
  seen_size_ = size();
}

}  // namespace airlock::sandbox
