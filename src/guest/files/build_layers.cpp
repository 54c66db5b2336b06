#include "guest/files/build_layers.h"

#include <algorithm>

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "archive/tar_writer.h"
#include "base/os/files.h"
#include "base/os/xattrs.h"

namespace airlock::guest {
namespace {

class LayerPacker {
 public:
  explicit LayerPacker(const ByteSink& sink) : writer_(sink, TarWriter::Format::pax) {}

  void add_children(const Path& folder, const Path& name) {
    std::vector<Path> children{fs::directory_iterator(folder), {}};
    std::ranges::sort(children);
    for (const auto& child : children) add(child, name / child.filename());
  }

  void finish() { writer_.finish(); }

 private:
  void add(const Path& path, const Path& name) {
    struct stat status{};
    check(::lstat(path.c_str(), &status), "read {}", quote(name.native()));
    if (S_ISSOCK(status.st_mode)) return;
    if (S_ISCHR(status.st_mode) && status.st_rdev == 0)
      return add_mark(name.parent_path() / (std::string(kWhiteoutPrefix) + name.filename().native()));
    if (name.filename().native().starts_with(kWhiteoutPrefix))
      fail(Code::file_error, "an image cannot hold a file named like a whiteout: {}", quote(name.native()));

    FileMetadata metadata{
        status.st_mode, status.st_uid, status.st_gid, status.st_mtime, static_cast<uint64_t>(status.st_size),
        status.st_rdev};
    if (S_ISLNK(status.st_mode)) metadata.link_target = fs::read_symlink(path);
    if (!S_ISDIR(status.st_mode) && status.st_nlink > 1) {
      const auto [first, is_first] = first_names_.emplace(status.st_ino, name);
      if (!is_first) return writer_.add_hard_link(name, first->second, metadata);
    }
    metadata.xattrs = xattrs_of(path);
    const bool is_opaque = metadata.xattrs["trusted.overlay.opaque"] == "y";
    metadata.xattrs = without_overlay_marks(std::move(metadata.xattrs));
    writer_.add(name, metadata);
    if (S_ISREG(status.st_mode)) writer_.write_file(path, metadata.size);
    if (is_opaque) add_mark(name / kOpaqueWhiteout);
    if (S_ISDIR(status.st_mode)) add_children(path, name);
  }

  void add_mark(const Path& name) { writer_.add(name, {.mode = S_IFREG}); }

  TarWriter writer_;
  std::map<ino_t, std::string> first_names_;
};

}  // namespace

void BuildLayers::begin(const wire::BeginLayer& request) {
  const Path disk = path_of(layers_.disk.get());
  const std::string upper = std::to_string(++count_);
  const Path work = "work-" + upper;
  const Path root = "root-" + upper;
  // Relative names, since the options must fit in a page.
  fs::current_path(disk);
  const ScopeExit leave([] { [[maybe_unused]] const int result = ::chdir("/"); });
  for (const Path& folder : {Path(upper), work}) fs::create_directory(folder);
  // A renamed folder must be a real copy, for a layer has no way to say where it came from.
  mount_at(root, "overlay", "overlay", MS_NOATIME,
           fmt::format("lowerdir={},upperdir={},workdir={},redirect_dir=off,metacopy=off,index=off", beneath_,
                       upper, work.native()));
  layers_.upper = open_file(upper, O_PATH);
  beneath_ = upper + ":" + beneath_;
  switch_root(root);

  if (count_ == 1) {
    fs::create_directory(disk / "mounts");
    mount_at(wire::kMountStore, nullptr, disk / "mounts", MS_BIND);
  }
  for (const auto& mount : request.mounts) add_mount(mount);
}

void BuildLayers::add_mount(const wire::StepMount& mount) {
  const Path source = Path(wire::kMountStore) / mount.source;
  if (!fs::exists(source)) fs::create_directory(source);
  if (source.parent_path() == wire::kMountStore) fs::permissions(source, fs::perms::all);
  const Path target = fs::weakly_canonical(mount.target);
  Path way;
  for (const Path& name : target) {
    way /= name;
    if (fs::exists(way)) continue;
    way == target && !fs::is_directory(source) ? write_file(way, "") : void(fs::create_directory(way));
    stubs_.push_back(way);
  }
  check(::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr), "mount {}", quote(mount.target));
  mounts_.push_back(target);
}

void BuildLayers::end() {
  for (; !mounts_.empty(); mounts_.pop_back()) ::umount2(mounts_.back().c_str(), MNT_DETACH);
  // One that the step has put something else in stays.
  for (std::error_code not_empty; !stubs_.empty(); stubs_.pop_back()) fs::remove(stubs_.back(), not_empty);
}

void pack_layer(const Path& upper, const ByteSink& sink) {
  LayerPacker packer(sink);
  packer.add_children(upper, "");
  packer.finish();
}

}  // namespace airlock::guest
