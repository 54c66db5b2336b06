#include "store/artifacts/manifest.h"

#include <array>

#include <sys/stat.h>

#include "base/digest.h"
#include "base/os/files.h"
#include "base/units.h"

namespace airlock::store {
namespace {

// A file that has been found whole is given this time of change, 1 January 2000. Any write replaces it.
constexpr time_t kSealedTime = 946'684'800;

void mark_sealed(const Path& file) {
  const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = kSealedTime}}};
  check(::utimensat(AT_FDCWD, file.c_str(), times.data(), 0), "mark {}", file.native());
}

void verify_file(const Path& path, const SavedFile& expected, VerifyLevel verify_level) {
  const std::string name = quote(path.filename().native());
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) fail(Code::snapshot_damaged, "its file {} is missing", name);
  if (static_cast<uint64_t>(status.st_size) != expected.bytes) {
    fail(Code::snapshot_damaged, "its file {} has {} bytes, and should have {}", name, status.st_size,
         expected.bytes);
  }
  const bool untouched = status.st_mtime == kSealedTime;
  if (!expected.checksum || (verify_level == VerifyLevel::quick && untouched && expected.bytes > 4 * kMiB))
    return;
  if (sparse_checksum(path) != expected.checksum)
    fail(Code::snapshot_damaged, "its file {} does not match its checksum", name);
  if (!untouched) mark_sealed(path);
}

enum class FileScope : uint8_t { all, own };

Manifest verify(const Path& folder, VerifyLevel verify_level, FileScope scope) {
  const auto text = read_file_if_present(folder / kManifestFile);
  if (!text) fail(Code::snapshot_damaged, "its manifest is missing");
  Manifest manifest = read_manifest(parse_json(*text));
  if (manifest.files.empty()) fail(Code::snapshot_damaged, "its manifest lists no files");
  for (const auto& [name, file] : manifest.files) {
    if (scope == FileScope::all || file.checksum) verify_file(folder / name, file, verify_level);
  }
  return manifest;
}

Manifest verify_and_explain(const Path& folder, VerifyLevel verify_level, FileScope scope) {
  try {
    return verify(folder, verify_level, scope);
  } catch (const Error& error) {
    if (error.code() == Code::invalid_request)
      fail(Code::snapshot_damaged, "the snapshot is damaged: its manifest is unreadable: {}", error.what());
    if (error.code() == Code::snapshot_damaged)
      fail(error.code(), "the snapshot is damaged: {}", error.what());
    throw;
  }
}

}  // namespace

void seal_snapshot(const Path& folder, const MachineSpec& maker, const std::vector<std::string>& own_files) {
  Manifest manifest{kManifestVersion, maker};
  for (const auto& entry : fs::directory_iterator(folder))
    manifest.files[entry.path().filename()].bytes = entry.file_size();
  for (const auto& name : own_files) {
    manifest.files.at(name).checksum = sparse_checksum(folder / name);
    mark_sealed(folder / name);
  }
  write_file(folder / kManifestFile, encode(manifest));
  sync_folder(folder);
}

void drop_files(const Path& folder, const std::vector<std::string>& names) {
  if (names.empty()) return;
  Manifest manifest = read_manifest(parse_json(read_file(folder / kManifestFile)));
  for (const auto& name : names) {
    manifest.files.erase(name);
    fs::remove(folder / name);
  }
  replace_file(folder / kManifestFile, encode(manifest));
}

Manifest read_manifest(const json::value& value) {
  boost::system::error_code missing;
  const json::value* version = value.find_pointer("/version", missing);
  if (version != nullptr && *version != kManifestVersion) {
    fail(Code::snapshot_incompatible,
         "the snapshot's manifest has version {}, and this Airlock knows only {}: upgrade Airlock",
         quote(to_text(*version)), kManifestVersion);
  }
  return from_json<Manifest>(value, UnknownFields::ignore);
}

Manifest verify_snapshot(const Path& folder, VerifyLevel verify_level) {
  return verify_and_explain(folder, verify_level, FileScope::all);
}

Manifest verify_own_files(const Path& folder, VerifyLevel verify_level) {
  return verify_and_explain(folder, verify_level, FileScope::own);
}

}  // namespace airlock::store
