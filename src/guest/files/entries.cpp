#include "guest/files/entries.h"

#include <algorithm>

#include <sys/stat.h>

#include "base/os/accounts.h"
#include "base/os/files.h"
#include "base/os/xattrs.h"
#include "guest/files/changes.h"

namespace airlock::guest {
namespace {

std::map<id_t, std::string> names_in(const AccountTable& table) {
  std::map<id_t, std::string> names;
  for (const auto& row : table.rows()) names.emplace(parse_integer<id_t>(row[2]).value(), row[0]);
  return names;
}

std::string name_or_number(const std::map<id_t, std::string>& names, id_t id) {
  return names.contains(id) ? names.at(id) : std::to_string(id);
}

}  // namespace

Entries::Entries(const std::string& user)
    : account_(Account::find(user)),
      user_names_(names_in(AccountTable::users(read_file_if_present("/etc/passwd").value_or("")))),
      group_names_(names_in(AccountTable::groups(read_file_if_present("/etc/group").value_or("")))) {}

Path Entries::absolute(std::string_view path) const {
  const Path normal = account_.resolve(path).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

wire::Entry Entries::describe(const Path& path) const {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0)
    fail_system(errno == ENOTDIR ? ENOENT : errno, "read " + quote(path.native()));
  wire::Entry entry{.path = path,
                    .size = static_cast<uint64_t>(status.st_size),
                    .owner = name_or_number(user_names_, status.st_uid),
                    .group = name_or_number(group_names_, status.st_gid),
                    .modified_at = (status.st_mtim.tv_sec * 1000) + (status.st_mtim.tv_nsec / 1'000'000)};
  if (S_ISLNK(status.st_mode)) {
    std::error_code dangling;
    const Path target = fs::canonical(path, dangling);
    entry.link_target = dangling ? fs::read_symlink(path) : target;
    ::stat(path.c_str(), &status);
  }
  entry.type = type_of(status.st_mode);
  entry.mode = status.st_mode & 07777;
  entry.xattrs = xattrs_of(path);
  std::erase_if(entry.xattrs, [](const auto& xattr) { return !xattr.first.starts_with("user."); });
  return entry;
}

void Entries::list(const Path& folder, uint32_t depth, const std::function<void(wire::Entry)>& take) const {
  std::vector<Path> children{fs::directory_iterator(folder), {}};
  std::ranges::sort(children);
  for (const Path& child : children) {
    try {
      const wire::Entry entry = describe(child);
      take(entry);
      if (depth > 1 && entry.type == FileType::folder && !entry.link_target) list(child, depth - 1, take);
    } catch (const Error& error) {
      if (error.system_error() != ENOENT) throw;
    }
  }
}

void Entries::perform(const wire::ChangeEntry& request, const std::function<void(wire::Entry)>& take) const {
  using Action = wire::EntryAction;
  account_.own_new_files();
  Path path = absolute(request.path);
  if (request.action == Action::list) {
    require_folder(path);
    return list(path, request.depth, take);
  }
  if (request.action == Action::remove) return void(fs::remove_all(path));
  if (request.action == Action::make_folder) {
    if (fs::exists(path)) require_folder(path);
    if (!fs::create_directories(path))
      fail(Code::file_exists, "the folder {} exists already", quote(path.native()));
  } else if (request.action == Action::move) {
    describe(path);
    const Path destination = absolute(request.destination);
    fs::create_directories(destination.parent_path());
    fs::rename(std::exchange(path, destination), destination);
  }
  take(describe(path));
}

void require_folder(const Path& path) {
  if (!fs::exists(path)) fail(Code::file_not_found, "there is no folder {}", quote(path.native()));
  if (!fs::is_directory(path)) fail(Code::invalid_request, "{} is not a folder", quote(path.native()));
}

}  // namespace airlock::guest
