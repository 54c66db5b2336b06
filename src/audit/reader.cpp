#include "audit/reader.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"

namespace airlock::audit {
namespace {

// Far longer than the longest record that is written.
constexpr size_t kBlockBytes = kMiB;
constexpr int64_t kMostBytesInOneRead = 4 * kMiB;

// File times lag the clock by a tick.
bool was_last_written_before(const Path& path, int64_t time) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && (status.st_mtime + 2) * 1000 < time;
}

// Empty for a line that a full disk has cut short.
std::optional<json::object> parse_record(std::string_view line) {
  try {
    json::value value = parse_json(line);
    if (value.is_object() && value.get_object().contains("time")) return std::move(value.get_object());
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

Reader::Reader(Log log, int64_t offset, Filter filter)
    : log_(std::move(log)), offset_(std::max<int64_t>(offset - 1, 0)), block_start_(offset_) {
  if (offset > 0) {
    load_block();
    // It has moved on if the cursor's segment is gone.
    if (offset_ < offset && !unread().starts_with('\n'))
      fail(Code::invalid_request, "'after' is not a cursor of this audit log");
    offset_ = std::max(offset_, offset);
  }
  filter_ = filter;
}

void Reader::load_block() {
  // The segments cannot change their places while this is open.
  Fd latest = log_.open_latest();

  for (const Segment& segment : log_.segments()) {
    if (segment.end <= offset_) continue;
    if (filter_.since && was_last_written_before(segment.path, *filter_.since)) {
      offset_ = segment.end;
      continue;
    }
    latest.reset();
    block_ = read_segment(segment);
    block_start_ = segment.start;
    offset_ = std::max(offset_, segment.start);
    return;
  }
  const int64_t latest_start = log_.latest_start();
  block_start_ = offset_ = std::max(offset_, latest_start);
  block_.resize(kBlockBytes);
  block_.resize(check(::pread(latest.get(), block_.data(), block_.size(), offset_ - latest_start),
                      "read the audit log"));
  block_.resize(block_.rfind('\n') + 1);
}

bool Reader::is_at_end() {
  if (unread().empty()) load_block();
  return unread().empty();
}

bool Reader::passes(const json::object& record) const {
  // These times sort as their texts do.
  return (!filter_.since || std::string_view(record.at("time").as_string()) >= format_time(*filter_.since)) &&
         (!filter_.only_denied || record.at("verdict") == "denied");
}

std::vector<json::object> Reader::read(size_t limit) {
  std::vector<json::object> records;
  for (int64_t bytes = 0; records.size() < limit && bytes < kMostBytesInOneRead && !is_at_end();) {
    const std::string_view line = cut(unread(), '\n').before;
    const auto length = static_cast<int64_t>(std::min(line.size() + 1, unread().size()));
    offset_ += length;
    bytes += length;
    if (auto record = parse_record(line); record && passes(*record)) records.push_back(std::move(*record));
  }
  return records;
}

}  // namespace airlock::audit
