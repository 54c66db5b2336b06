#include "cli/git/lfs.h"

#include <sys/stat.h>
#include <unistd.h>

#include "archive/tar_writer.h"
#include "base/digest.h"
#include "base/os/files.h"
#include "base/random.h"
#include "cli/session/reconnect.h"

namespace airlock::cli {
namespace {

Path place_of(const std::string& oid) { return Path(oid.substr(0, 2)) / oid.substr(2, 2) / oid; }

Path object_store(const Git& git) {
  const Path common = git.run({"rev-parse", "--path-format=absolute", "--git-common-dir"});
  return common / git.ask({"config", "--type=path", "lfs.storage"}).value_or("lfs") / "objects";
}

// The object gets its name only once it is whole and right. Returns its size.
uint64_t receive_object(client::Response download, const Path& place, uint64_t most_bytes) {
  const Path draft = place.parent_path() / random_id(".airlock-");
  const ScopeExit discard([&] { ::unlink(draft.c_str()); });
  const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_EXCL, 0644);
  Sha256 digest;
  uint64_t size = 0;
  download.read_to([&](std::string_view piece) {
    size += piece.size();
    if (size > most_bytes) fail(Code::bad_peer, "the sandbox sent more work than its disk can hold");
    digest.add(piece);
    write_all(file.get(), piece);
  });
  if (digest.hex() != place.filename())
    fail(Code::bad_peer, "the sandbox's Git LFS object {} is damaged", place.filename().native());
  check(::fsync(file.get()), "flush {}", quote(draft.native()));
  fs::rename(draft, place);
  return size;
}

}  // namespace

Strings lfs_files(const Git& git) {
  return words_of(git.run({"ls-files", "-z", "--", ":(attr:filter=lfs)"}), '\0');
}

void pack_lfs_objects(const Git& git, const Strings& files, const ByteSink& sink) {
  TarWriter archive(sink, TarWriter::Format::gnu);
  for (const auto& name : files) {
    const Path file = git.folder() / name;
    if (!fs::is_regular_file(fs::symlink_status(file))) continue;
    const uint64_t size = fs::file_size(file);
    archive.add(place_of(sha256_of_file(file)), {.mode = S_IFREG | 0644, .size = size});
    archive.write_file(file, size);
  }
  archive.finish();
}

void fetch_lfs_objects(const Git& git, const client::Client& client, const std::string& sandbox,
                       const Strings& paths, uint64_t most_bytes) {
  if (paths.empty()) return;
  const Path store = object_store(git);
  for (const auto& path : paths) {
    const std::string oid = Path(path).filename();
    if (oid.size() != 64 || !from_hex(oid) || fs::exists(store / place_of(oid))) continue;
    fs::create_directories((store / place_of(oid)).parent_path());

    most_bytes -= retrying(client, [&] {
      return receive_object(client.open(api::kReadFile(sandbox).with({path})), store / place_of(oid),
                            most_bytes);
    });
  }
}

}  // namespace airlock::cli
