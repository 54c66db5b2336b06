#include "guest/files/changes.h"

#include <algorithm>
#include <set>

#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/os/files.h"
#include "guest/files/repository_arrival.h"
#include "guest/system/boot.h"
#include "guest/system/identity.h"

namespace airlock::guest {
namespace {

using Status = std::optional<struct stat>;

// Keeps a page of very long paths within a frame.
constexpr size_t kMaxPageBytes = size_t{512} << 10;

Path within(const Path& tree, const Path& path) { return tree / path.relative_path(); }

Status status_of(const Path& path) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0) return status;
  if (errno != ENOENT && errno != ENOTDIR) check(-1, "read {}", quote(path.filename().native()));
  return std::nullopt;
}

bool is_folder(const Status& status) { return status && S_ISDIR(status->st_mode); }

bool same_content(const Path& a, const Path& b) {
  const Fd first = open_file(a, O_RDONLY | O_NONBLOCK);
  const Fd second = open_file(b, O_RDONLY | O_NONBLOCK);
  std::string ours(65536, '\0');
  std::string theirs(65536, '\0');
  for (size_t count = 1; count > 0;) {
    count = read_some(first.get(), ours);
    if (read_some(second.get(), theirs) != count || ours.compare(0, count, theirs, 0, count) != 0)
      return false;
  }
  return true;
}

class Walk {
 public:
  Walk(const Trees& trees, const wire::ListChanges& request)
      : trees_(trees), after_(request.after), limit_(request.limit) {}

  wire::ChangeList run() {
    visit_children("/", /*in_image=*/true, /*replaced=*/false);
    return std::move(page_);
  }

 private:
  // `replaced` is for a folder that no longer shows the image's own, because it was made anew or renamed.
  void visit_children(const Path& folder, bool in_image, bool replaced, bool is_repository = false) {
    const Path upper = within(trees_.upper, folder);
    for (const char* mark : {"trusted.overlay.opaque", "trusted.overlay.redirect"})
      replaced = replaced || ::lgetxattr(upper.c_str(), mark, nullptr, 0) >= 0;
    std::set<std::string> names;
    const auto gather = [&](const Path& place) {
      std::error_code gone;
      for (const auto& entry : fs::directory_iterator(place, gone)) names.insert(entry.path().filename());
    };
    gather(replaced ? within(trees_.root, folder) : upper);
    if (replaced && in_image) gather(within(trees_.image, folder));
    if (arrival_ != nullptr) names.merge(arrival_->names_in(folder));
    if (is_repository) names.erase(".git");
    for (const auto& name : names) {
      if (!page_.more) visit(folder / name, in_image, replaced);
    }
  }

  void visit(const Path& path, bool parent_in_image, bool replaced) {
    const bool listed = path <= after_;
    if (listed && std::ranges::mismatch(path, after_).in1 != path.end()) return;
    const Status now = status_of(within(trees_.root, path));
    const Status before = parent_in_image ? status_of(within(trees_.image, path)) : std::nullopt;
    const auto repository = is_folder(now) ? RepositoryArrival::read(trees_.root, path) : std::nullopt;
    const RepositoryArrival* const outer = arrival_;
    const ScopeExit leave([&] { arrival_ = outer; });
    if (repository) arrival_ = &*repository;
    if (!listed && arrival_ != nullptr && arrival_->has(path)) {
      const struct stat gone{.st_mode = static_cast<mode_t>(arrival_->is_folder(path) ? S_IFDIR : S_IFREG)};
      if (!now) add(path, ChangeKind::deleted, gone);
      if (now && arrival_->has_changed(path, *now)) add(path, ChangeKind::changed, *now);
    } else if (!listed && !(now && is_ours(path, now))) {
      if (now && !before) add(path, ChangeKind::added, *now);
      if (!now && before) add(path, ChangeKind::deleted, *before);
      if (now && before && differ(path, *now, *before)) add(path, ChangeKind::changed, *now);
    }
    if (is_folder(now)) visit_children(path, is_folder(before), replaced, repository.has_value());
  }

  bool is_ours(const Path& path, const Status& status) const {
    const auto leads_to = [&](const Path& point) {
      return std::ranges::mismatch(path, point).in1 == path.end();
    };
    return (is_folder(status) && std::ranges::any_of(mount_points_, leads_to)) ||
           is_agents_own(path, trees_.root, trees_.image) || only_marks_repositories_safe(path, trees_.root);
  }

  bool differ(const Path& path, const struct stat& now, const struct stat& before) const {
    if (now.st_mode != before.st_mode || now.st_uid != before.st_uid || now.st_gid != before.st_gid)
      return true;
    const Path ours = within(trees_.root, path);
    const Path theirs = within(trees_.image, path);
    if (S_ISLNK(now.st_mode)) return fs::read_symlink(ours) != fs::read_symlink(theirs);
    return S_ISREG(now.st_mode) && (now.st_size != before.st_size || !same_content(ours, theirs));
  }

  void add(const Path& path, ChangeKind change, const struct stat& status) {
    page_.more = page_.items.size() >= limit_ || bytes_ > kMaxPageBytes;
    if (page_.more) return;
    bytes_ += path.native().size();
    page_.items.push_back({path, change, type_of(status.st_mode)});
  }

  const Trees& trees_;
  Path after_;
  size_t limit_;
  std::vector<Path> mount_points_ = own_mount_points();
  const RepositoryArrival* arrival_ = nullptr;  // Of the repository that the walk is in.
  wire::ChangeList page_;
  size_t bytes_ = 0;
};

}  // namespace

FileType type_of(mode_t mode) {
  if (S_ISREG(mode)) return FileType::file;
  return S_ISDIR(mode) ? FileType::folder : FileType::other;
}

wire::ChangeList list_changes(const Trees& trees, const wire::ListChanges& request) {
  return Walk(trees, request).run();
}

}  // namespace airlock::guest
