#include <algorithm>

#include <sys/stat.h>

#include "archive/tar_writer.h"
#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock {
namespace {

class Packer {
 public:
  Packer(const ByteSink& sink, const PackFilter& filter)
      : writer_(sink, TarWriter::Format::gnu), filter_(filter) {}

  void add(const Path& path, const std::string& name) {
    const Packing packing = filter_ ? filter_(name) : Packing::keep;
    if (packing == Packing::skip) return;
    struct stat status{};
    check(::lstat(path.c_str(), &status), "read {}", quote(path.native()));
    if (S_ISSOCK(status.st_mode)) return;

    FileMetadata metadata{.mode = status.st_mode,
                          .modified = status.st_mtime,
                          .size = static_cast<uint64_t>(status.st_size),
                          .device = status.st_rdev};
    if (S_ISLNK(status.st_mode)) metadata.link_target = fs::read_symlink(path);
    if (packing == Packing::keep) {
      for (const auto& entry : std::exchange(unwritten_, {})) writer_.add(entry.first, entry.second);
      write(path, name, status, metadata);
    } else {
      unwritten_.emplace_back(name, metadata);
    }
    if (S_ISDIR(status.st_mode)) {
      std::vector<Path> children{fs::directory_iterator(path), {}};
      std::ranges::sort(children);
      for (const auto& child : children) add(child, name + "/" + child.filename().native());
    }
    if (!unwritten_.empty()) unwritten_.pop_back();
  }

  void finish() { writer_.finish(); }

 private:
  void write(const Path& path, const std::string& name, const struct stat& status, FileMetadata metadata) {
    if (!S_ISREG(status.st_mode)) return writer_.add(name, metadata);
    if (status.st_nlink > 1) {
      const auto [first, is_first] = first_names_.emplace(std::pair(status.st_dev, status.st_ino), name);
      if (!is_first) return writer_.add_hard_link(name, first->second, metadata);
    }
    // The files of /proc and /sys give one of these sizes, whatever they hold.
    if (status.st_blocks == 0 && (status.st_size == 0 || status.st_size == 4096)) {
      const std::string content =
          read_all(open_file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK).get(), 64 * kMiB);
      metadata.size = content.size();
      writer_.add(name, metadata);
      return writer_.write(content);
    }
    writer_.add(name, metadata);
    writer_.write_file(path, metadata.size);
  }

  TarWriter writer_;
  const PackFilter& filter_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_names_;
  // The folders that are being searched, and have had nothing to keep so far.
  std::vector<std::pair<std::string, FileMetadata>> unwritten_;
};

}  // namespace

void pack_tar(const Path& source, const std::string& name, const ByteSink& sink, const PackFilter& filter) {
  Packer packer(sink, filter);
  packer.add(source, name);
  packer.finish();
}

}  // namespace airlock
