#include "cli/commands/copy.h"

#include "base/os/files.h"
#include "cli/commands/actions.h"
#include "cli/commands/transfer.h"
#include "cli/session/connect.h"

namespace airlock::cli {
namespace {

enum class Kind : uint8_t { missing, folder, other };

// The folder that a copy is unpacked in, and the name that it gets there.
struct Landing {
  Path folder;
  std::string name;
};

Path without_trailing_slash(const Path& path) {
  return path.has_filename() || path == path.root_path() ? path : path.parent_path();
}

// The rules of `docker cp`.
Landing choose_landing(const Path& source, bool source_is_folder, const Path& destination, Kind kind) {
  if (kind == Kind::folder) {
    const std::string name = without_trailing_slash(source).filename();
    return {destination, name.empty() || name == ".." ? "." : name};
  }
  if (source_is_folder && kind == Kind::other)
    fail(Code::file_error, "cannot copy a folder onto the file {}", quote(destination.native()));
  if (!source_is_folder && !destination.has_filename()) return {destination, source.filename()};
  const Path target = without_trailing_slash(destination);
  return {target.has_parent_path() ? target.parent_path() : ".", target.filename()};
}

// The files of a sandbox or a volume.
class Remote {
 public:
  enum class Owner : uint8_t { sandbox, volume };

  Remote(client::Client client, Owner owner, std::string name, std::string user)
      : client_(std::move(client)),
        is_volume_(owner == Owner::volume),
        name_(std::move(name)),
        user_(std::move(user)) {}

  // If a sandbox and a volume have the same name, it means the sandbox.
  static Remote named(const std::string& name, const std::string& user) {
    const client::Client client = connect();
    const bool is_volume = exists(client, api::kGetVolume(name)) && !exists(client, api::kGetSandbox(name));
    return {client, is_volume ? Owner::volume : Owner::sandbox, name, user};
  }

  void copy_in(const Path& source, const Path& destination, const std::string& owner = {}) const {
    const Landing landing = choose_landing(source, fs::is_directory(fs::symlink_status(source)), destination,
                                           kind_of(destination));
    client_.upload(archive_target({landing.folder, user_, owner}),
                   [&](const ByteSink& send) { pack_tar(source, landing.name, send); });
  }

  void copy_out(const Path& source, const Path& destination) const {
    const api::FileInfo info = stat(source);
    const bool is_folder = info.type == FileType::folder && !info.link_target;
    // An earlier copy may have put this link here, pointing wherever the guest liked.
    if (fs::is_symlink(without_trailing_slash(destination))) {
      fail(Code::file_error, "refusing to write through the link {}: name its target instead",
           quote(destination.native()));
    }
    if (fs::is_other(fs::status(destination)))
      fail(Code::file_error, "{} is not a file or a folder", quote(destination.native()));
    Kind kind = fs::is_directory(destination) ? Kind::folder : Kind::missing;
    if (kind != Kind::folder && fs::exists(fs::symlink_status(destination))) kind = Kind::other;
    const Landing landing = choose_landing(source, is_folder, destination, kind);
    if (!fs::is_directory(landing.folder))
      fail(Code::file_not_found, "the folder {} does not exist", quote(landing.folder.native()));
    client::Response archive = read_archive(source);
    // The name is ours, so the guest cannot choose what gets replaced.
    unpack_tar([&] { return archive.read(); }, landing.folder, {.root_name = landing.name});
  }

  void unpack_standard_input(const Path& folder) const {
    const Fd input = open_source("-", "a tar archive");
    client_.upload(archive_target({folder, user_}),
                   [&](const ByteSink& send) { read_decompressed(input.get(), send); });
  }

  void pack_to_standard_output(const Path& source) const {
    download_to("-", "a tar archive", [&] { return read_archive(source); });
  }

 private:
  api::FileInfo stat(const Path& path) const {
    return client_.call((is_volume_ ? api::kStatVolumePath : api::kStatPath)(name_).with({path, user_}));
  }
  client::Response read_archive(const Path& path) const {
    return client_.open(
        (is_volume_ ? api::kReadVolumeArchive : api::kReadArchive)(name_).with({path, user_}));
  }
  api::Target archive_target(const api::WriteArchiveQuery& query) const {
    return (is_volume_ ? api::kWriteVolumeArchive : api::kWriteArchive)(name_).with(query);
  }

  Kind kind_of(const Path& path) const {
    try {
      return stat(path).type == FileType::folder ? Kind::folder : Kind::other;
    } catch (const Error& error) {
      if (error.code() != Code::file_not_found) throw;
      return Kind::missing;
    }
  }

  client::Client client_;
  bool is_volume_;
  std::string name_;
  std::string user_;
};

void require_source(const Path& source) {
  const auto status = fs::symlink_status(source);
  if (!fs::exists(status))
    fail(Code::file_not_found, "cannot copy {}: there is no such file or folder", quote(source.native()));
  if (fs::is_other(status))
    fail(Code::file_error, "cannot copy {}: it is not a file, a folder or a link", quote(source.native()));
}

// A local path with a colon in it is written with a slash before that, as in ./a:b.
std::optional<std::string> remote_in(std::string_view operand) {
  const auto [before, after] = cut(operand, ':');
  if (!after || before.empty() || before.find('/') != std::string_view::npos) return std::nullopt;
  return std::string(before);
}

Path remote_path_in(std::string_view operand) {
  const std::string_view path = cut(operand, ':').after.value_or("");
  return path.empty() ? "." : path;
}

}  // namespace

Placement Placement::parse(const std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0 || colon + 1 == text.size())
    fail(Code::invalid_request, "--copy takes SRC:DST, not {}", quote(text));
  Placement placement{text.substr(0, colon), text.substr(colon + 1)};
  require_source(placement.source);
  return placement;
}

void Placement::apply(const client::Client& client, const std::string& sandbox,
                      const std::string& owner) const {
  Remote(client, Remote::Owner::sandbox, sandbox, "")
      .copy_in(fs::is_directory(source) ? Path(source) / "." : Path(source), destination, owner);
}

void fill_volume(const client::Client& client, const std::string& volume, const Path& folder) {
  client.upload(api::kWriteVolumeArchive(volume).with({"/"}),
                [&](const ByteSink& send) { pack_tar(folder / ".", ".", send); });
}

void copy(const std::string& source, const std::string& destination, const std::string& user) {
  const auto from = remote_in(source);
  const auto to = remote_in(destination);
  if (from && destination == "-")
    return Remote::named(*from, user).pack_to_standard_output(remote_path_in(source));
  if (to && source == "-") return Remote::named(*to, user).unpack_standard_input(remote_path_in(destination));
  if (from && !to && !destination.empty())
    return Remote::named(*from, user).copy_out(remote_path_in(source), destination);
  if (from || !to)
    fail(Code::invalid_request, "exactly one of SRC and DST must be SANDBOX:PATH or VOLUME:PATH");
  require_source(source);
  Remote::named(*to, user).copy_in(source, remote_path_in(destination));
}

}  // namespace airlock::cli
