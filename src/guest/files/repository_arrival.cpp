#include "guest/files/repository_arrival.h"

#include <algorithm>
#include <array>

// The newer interface would link most of OpenSSL into the agent.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/os/files.h"
#include "guest/system/system_files.h"

namespace airlock::guest {
namespace {

constexpr mode_t kSubmoduleMode = 0160000;

// A repository's ids are SHA-1 or SHA-256 digests of a header and the content.
bool is_blob(const Path& file, const struct stat& status, const std::string& id) {
  SHA_CTX sha1;
  SHA256_CTX sha256;
  SHA1_Init(&sha1);
  SHA256_Init(&sha256);
  const bool is_sha1 = id.size() == size_t{2} * SHA_DIGEST_LENGTH;
  const auto add = [&](std::string_view bytes) {
    const char* start = std::to_address(bytes.begin());
    is_sha1 ? SHA1_Update(&sha1, start, bytes.size()) : SHA256_Update(&sha256, start, bytes.size());
  };
  add(fmt::format("blob {}{}", status.st_size, '\0'));
  if (S_ISLNK(status.st_mode)) {
    add(fs::read_symlink(file).native());
  } else {
    read_to(open_file(file, O_RDONLY | O_NONBLOCK).get(), add);
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  is_sha1 ? SHA1_Final(digest.data(), &sha1) : SHA256_Final(digest.data(), &sha256);
  return to_hex(std::string(digest.begin(), digest.end())).starts_with(id);
}

}  // namespace

std::optional<RepositoryArrival> RepositoryArrival::read(const Path& root, const Path& folder) {
  const Path note = root / folder.relative_path() / ".git/airlock/arrival";
  struct stat status{};
  if (::lstat(note.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  RepositoryArrival arrival;
  arrival.root_ = root;
  arrival.arrived_at_ = status.st_mtim;
  arrival.children_[folder];
  // Each is "MODE ID STAGE", a tab and a path.
  const std::string entries = read_file(note);
  for (const auto entry : split(entries, '\0')) {
    const auto [fields, name] = cut(entry, '\t');
    const auto words = split(fields, ' ');
    if (!name || words.size() != 3) continue;
    Path path = folder;
    for (const auto part : split(*name, '/')) {
      arrival.children_[path].emplace(part);
      path /= part;
    }
    const mode_t mode = parse_integer<mode_t>(words[0], 8).value_or(0);
    if (mode == kSubmoduleMode) {
      arrival.children_[path];
    } else {
      arrival.files_[path] = {mode, std::string(words[1])};
    }
  }
  return arrival;
}

std::set<std::string> RepositoryArrival::names_in(const Path& folder) const {
  return is_folder(folder) ? children_.at(folder) : std::set<std::string>();
}

bool RepositoryArrival::has_changed(const Path& path, const struct stat& now) const {
  if (is_folder(path)) return !S_ISDIR(now.st_mode);
  const File& file = files_.at(path);
  // Git keeps a file's type, and whether it is executable.
  const mode_t compared = S_ISREG(file.mode) ? S_IFMT | S_IXUSR : S_IFMT;
  if ((now.st_mode & compared) != (file.mode & compared)) return true;
  const bool was_touched =
      std::pair(now.st_ctim.tv_sec, now.st_ctim.tv_nsec) > std::pair(arrived_at_.tv_sec, arrived_at_.tv_nsec);
  return was_touched && !is_blob(root_ / path.relative_path(), now, file.blob);
}

bool only_marks_repositories_safe(const Path& path, const Path& root) {
  if (path != "/etc/gitconfig") return false;
  const std::string settings = text_in(root, path);
  return std::ranges::all_of(split(trim(settings), '\n'), [](std::string_view line) {
    return line == "[safe]" || line.starts_with("\tdirectory = ");
  });
}

}  // namespace airlock::guest
