#include <algorithm>

#include <sys/stat.h>

#include "base/error.h"
#include "base/files.h"
#include "base/tar_writer.h"
#include "base/text.h"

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
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode)) return;

    FileMetadata metadata{
        .mode = status.st_mode, .modified = status.st_mtime, .size = static_cast<uint64_t>(status.st_size)};
    if (S_ISLNK(status.st_mode)) metadata.link_target = fs::read_symlink(path);
    unwritten_.emplace_back(name, metadata);
    if (packing == Packing::keep) {
      for (const auto& entry : std::exchange(unwritten_, {})) writer_.add(entry.first, entry.second);
      if (S_ISREG(status.st_mode)) writer_.write_file(path, metadata.size);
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
  TarWriter writer_;
  const PackFilter& filter_;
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
