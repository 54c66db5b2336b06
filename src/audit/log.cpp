#include "audit/log.h"

#include <algorithm>

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/os/files.h"
#include "base/units.h"

namespace airlock::audit {
namespace {

// A link whose target is the offset at which the latest file starts. It stays when segments are moved away.
constexpr const char* kStartLink = "latest-start";
// Release 0.1.0 let the latest file grow to about 64 MiB, and such a file becomes one segment.
constexpr size_t kLargestSegmentBytes = 1024 * kMiB;

struct stat status_of(int file) {
  struct stat status{};
  check(::fstat(file, &status), "examine the audit log");
  return status;
}

bool ends_a_line(int file, off_t size) {
  char last = '\n';
  return size == 0 || (::pread(file, &last, 1, size - 1) == 1 && last == '\n');
}

std::optional<Segment> segment_at(const Path& path) {
  const std::string name = path.filename();
  const auto [span, suffix] = cut(name, '.');
  const auto start = parse_integer<int64_t>(cut(span, '-').before);
  const auto end = parse_integer<int64_t>(cut(span, '-').after.value_or(""));
  if (!start || !end || (suffix != "jsonl" && suffix != "jsonl.zst")) return std::nullopt;
  return Segment{*start, *end, path};
}

void compress(const Path& plain_file) {
  const std::string plain = read_file(plain_file, kLargestSegmentBytes);
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  const size_t size =
      ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size) != 0)
    fail(Code::internal, "cannot compress {}: {}", plain_file.native(), ZSTD_getErrorName(size));
  replace_file(plain_file.native() + ".zst", std::string_view(packed).substr(0, size));
  fs::remove(plain_file);
}

}  // namespace

std::string to_line(AuditRecord record) {
  if (record.time.empty()) record.time = format_time(now_ms());
  constexpr size_t kUsualBytes = 512;
  std::string line;
  line.reserve(kUsualBytes);
  append_json_object(line, record, JsonFields::all);
  return to_valid_utf8(line += '\n');
}

Fd Log::open_latest() const {
  for (;;) {
    Fd file = open_file(latest_file_, O_RDWR | O_CREAT | O_APPEND);
    check(::flock(file.get(), LOCK_SH), "lock the audit log");
    if (is_file_at(latest_file_, file.get())) return file;
  }
}

bool Log::append(std::string_view lines, uint64_t segment_bytes, size_t* written) const {
  const Fd file = open_latest();
  const off_t size = status_of(file.get()).st_size;
  // A full disk can cut a line short, and the next must not run on from it.
  const std::string text = std::string(ends_a_line(file.get(), size) ? "" : "\n").append(lines);
  for (std::string_view rest = text; !rest.empty();) {
    rest.remove_prefix(check(::write(file.get(), rest.data(), rest.size()), "write"));
    if (written != nullptr) *written = lines.size() - std::min(lines.size(), rest.size());
  }
  return std::cmp_greater_equal(size, segment_bytes) && rotate(file.get());
}

// It waits for nobody, and a failure loses nothing: the next append tries again.
bool Log::rotate(int latest) const {
  if (::flock(latest, LOCK_EX | LOCK_NB) != 0 || !is_file_at(latest_file_, latest)) return false;
  const int64_t start = latest_start();
  const int64_t end = start + status_of(latest).st_size;
  std::error_code error;
  fs::create_directory(folder(), error);
  fs::rename(latest_file_, folder() / fmt::format("{:013}-{:013}.jsonl", start, end), error);
  if (error) return false;
  fs::remove(folder() / kStartLink, error);
  fs::create_symlink(std::to_string(end), folder() / kStartLink, error);
  open_latest();
  return true;
}

int64_t Log::latest_start() const {
  std::error_code missing;
  const auto noted = parse_integer<int64_t>(fs::read_symlink(folder() / kStartLink, missing).native());
  const auto earlier = segments();
  return std::max(noted.value_or(0), earlier.empty() ? 0 : earlier.back().end);
}

std::vector<Segment> Log::segments() const {
  std::vector<Segment> found;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder(), missing)) {
    if (auto segment = segment_at(entry.path())) found.push_back(std::move(*segment));
  }
  // While one is being compressed it is there twice.
  std::ranges::sort(found, {}, &Segment::path);
  found.erase(std::ranges::unique(found, {}, &Segment::start).begin(), found.end());
  return found;
}

void Log::compress_segments() const {
  const Fd lock = open_file(folder(), O_RDONLY | O_DIRECTORY);
  if (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return;
  for (const auto& segment : segments()) {
    if (segment.path.extension() == ".jsonl") compress(segment.path);
  }
}

uint64_t Log::segment_bytes() const {
  uint64_t bytes = 0;
  for (const auto& segment : segments()) bytes += allocated_bytes(segment.path);
  return bytes;
}

void Log::copy_to(const Log& other) const {
  const Fd latest = open_latest();
  clone_file(latest.get(), other.latest_file());
  // A second round finds the segments that were compressed, and so renamed, during the first.
  for (int round = 0; round < 2; ++round) {
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(folder(), missing)) {
      const Path copy = other.folder() / entry.path().filename();
      const Fd file(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
      fs::create_directory(other.folder());
      if (file && !fs::exists(copy)) clone_file(file.get(), copy);
      if (round == 0 && entry.is_symlink(missing)) fs::copy_symlink(entry, copy, missing);
    }
  }
}

void Log::move_out(const std::function<Path()>& next_path) const {
  // Each append holds a shared lock, so none is half done.
  const Fd latest = open_latest();
  check(::flock(latest.get(), LOCK_EX), "lock the audit log");
  if (!is_file_at(latest_file_, latest.get())) return;
  if (fs::exists(folder())) {
    const Fd compressing = open_file(folder(), O_RDONLY | O_DIRECTORY);
    if (::flock(compressing.get(), LOCK_EX | LOCK_NB) != 0) return;
    for (const auto& segment : segments()) {
      if (segment.path.extension() == ".jsonl") {
        fs::remove(segment.path.native() + ".zst");
        fs::rename(segment.path, next_path());
      } else {
        replace_file(next_path(), read_segment(segment));
        fs::remove(segment.path);
      }
    }
    fs::remove(folder() / kStartLink);
  }
  status_of(latest.get()).st_size > 0 ? fs::rename(latest_file_, next_path())
                                      : void(fs::remove(latest_file_));
}

void Log::remove() const {
  remove_tree(folder());
  remove_tree(latest_file_);
}

std::string read_segment(const Segment& segment) {
  Path packed_file = segment.path;
  if (segment.path.extension() == ".jsonl") {
    if (auto plain = read_file_if_present(segment.path)) return std::move(*plain);
    packed_file += ".zst";
  }
  const std::string packed = read_file(packed_file);
  std::string plain(std::min<size_t>(segment.end - segment.start, kLargestSegmentBytes), '\0');
  if (ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) != plain.size())
    fail(Code::internal, "the audit log's segment {} is damaged", packed_file.native());
  return plain;
}

}  // namespace airlock::audit
