#include <algorithm>

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "base/tar.h"
#include "base/text.h"

namespace airlock {
namespace {

class Packer {
 public:
  explicit Packer(const ByteSink& sink) : sink_(sink) {
    // GNU's format takes names as bytes; pax would want to know their encoding.
    archive_write_set_format_gnutar(writer_.get());
    archive_write_set_bytes_per_block(writer_.get(), static_cast<int>(buffer_.size()));
    archive_write_set_bytes_in_last_block(writer_.get(), 512);
    verify(archive_write_open(writer_.get(), this, nullptr, on_write, nullptr));
  }
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  // Freeing the writer would pad and end a half-written archive, and so make it look whole.
  ~Packer() { abandoned_ = true; }

  void add(const Path& path, const std::string& name) {
    struct stat status{};
    check(::lstat(path.c_str(), &status), "read {}", quote(path.native()));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) return;

    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), status.st_mode);
    archive_entry_set_mtime(entry.get(), std::max<time_t>(status.st_mtime, 0), 0);
    archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) ? status.st_size : 0);
    if (S_ISLNK(status.st_mode)) archive_entry_copy_symlink(entry.get(), fs::read_symlink(path).c_str());
    verify(archive_write_header(writer_.get(), entry.get()));

    if (S_ISREG(status.st_mode)) add_content(path, status.st_size);
    if (!S_ISDIR(status.st_mode)) return;
    std::vector<Path> children{fs::directory_iterator(path), {}};
    std::ranges::sort(children);
    for (const auto& child : children) add(child, name + "/" + child.filename().native());
  }

  void finish() { verify(archive_write_close(writer_.get())); }

 private:
  void add_content(const Path& path, size_t remaining) {
    const Fd file = open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    while (remaining > 0) {
      const size_t count = read_some(file.get(), {buffer_.data(), std::min(buffer_.size(), remaining)});
      if (count == 0) fail(Code::file_error, "{} shrank while it was being copied", quote(path.native()));
      verify(archive_write_data(writer_.get(), buffer_.data(), count));
      remaining -= count;
    }
  }

  void verify(la_ssize_t result) {
    if (failure_) std::rethrow_exception(failure_);
    if (result < ARCHIVE_WARN) fail(Code::file_error, "cannot pack: {}", archive_error_string(writer_.get()));
  }

  // Exceptions must not cross libarchive's C frames.
  static la_ssize_t on_write(archive*, void* context, const void* bytes, size_t size) {
    auto& self = *static_cast<Packer*>(context);
    try {
      if (!self.abandoned_ && !self.failure_) self.sink_({static_cast<const char*>(bytes), size});
    } catch (...) {
      self.failure_ = std::current_exception();
    }
    return static_cast<la_ssize_t>(size);
  }

  const ByteSink& sink_;
  bool abandoned_ = false;
  std::exception_ptr failure_;
  std::vector<char> buffer_ = std::vector<char>(size_t{128} << 10);
  std::unique_ptr<archive, decltype(&archive_write_free)> writer_{archive_write_new(), archive_write_free};
};

}  // namespace

void pack_tar(const Path& source, const std::string& name, const ByteSink& sink) {
  Packer packer(sink);
  packer.add(source, name);
  packer.finish();
}

}  // namespace airlock
