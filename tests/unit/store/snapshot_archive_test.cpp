#include "store/artifacts/snapshot_archive.h"

#include <random>

#include "support.h"

namespace airlock::test {
namespace {

// Random data between holes and written zeros, of a size that is not a whole number of blocks.
void write_patchy_file(const Path& path, std::mt19937& dice) {
  const size_t size = 1 + (dice() % 3'000'000);
  make_sparse_file(path, size);
  const Fd file = open_file(path, O_WRONLY);
  for (int patch = 0; patch < 6; ++patch) {
    const size_t offset = dice() % size;
    std::string bytes(dice() % std::min<size_t>(size - offset + 1, 1'200'000), '\0');
    if (patch % 3 != 0) std::ranges::generate(bytes, [&] { return static_cast<char>(dice()); });
    write_all_at(file.get(), bytes, static_cast<off_t>(offset));
  }
}

std::string archive_of(const Path& folder) {
  store::seal_snapshot(folder, {}, {"a"});
  store::ArchiveWriter writer(folder, {store::verify_snapshot(folder, store::VerifyLevel::full)});
  std::string bytes;
  for (std::string piece = writer.next(); !piece.empty(); piece = writer.next()) bytes += piece;
  return bytes;
}

void unpack(std::string_view bytes, const Path& folder, size_t step) {
  store::ArchiveReader reader(folder, [](const store::ArchiveHeader& header) {
    for (const auto& [name, file] : header.manifest.files) {
      if (!is_word(name, "")) fail(Code::invalid_request, "a bad name");
    }
  });
  for (size_t at = 0; at < bytes.size(); at += step) reader.feed(bytes.substr(at, step));
  reader.finish();
}

TEST(SnapshotArchive, CarriesSparseFilesWholeInPiecesOfAnySize) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    std::mt19937 dice(seed);
    const auto from = scratch_folder();
    const auto to = scratch_folder();
    for (const char* name : {"a", "b"}) write_patchy_file(from.path() / name, dice);
    unpack(archive_of(from.path()), to.path(), 1000 + (dice() % 2'000'000));
    for (const char* name : {"a", "b"})
      EXPECT_TRUE(read_file(to.path() / name) == read_file(from.path() / name)) << seed;
    write_file(to.path() / "dense", read_file(from.path() / "a"));
    EXPECT_EQ(sparse_checksum(to.path() / "dense"), sparse_checksum(from.path() / "a")) << seed;
  }
}

TEST(SnapshotArchive, NoByteCanChangeOrBeMissing) {
  const auto from = scratch_folder();
  write_file(from.path() / "a", "content");
  const std::string whole = archive_of(from.path());
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& bytes : {changed, whole.substr(0, at)})
      EXPECT_THAT(error_of([&] { unpack(bytes, scratch_folder().path(), 100); }), HasSubstr("snapshot"))
          << at;
  }
}

TEST(Manifest, AFullCheckFindsDecayThatLeftTheTimeAlone) {
  const auto folder = scratch_folder();
  const Path file = folder.path() / "a";
  make_sparse_file(file, 8 << 20);
  store::seal_snapshot(folder.path(), {}, {"a"});
  const auto time = fs::last_write_time(file);
  write_all_at(open_file(file, O_WRONLY).get(), "x", 5'000'000);
  const auto verdict = [&](store::VerifyLevel verify_level) {
    return error_of([&] { store::verify_snapshot(folder.path(), verify_level); });
  };
  EXPECT_THAT(verdict(store::VerifyLevel::quick), HasSubstr("'a' does not match its checksum"));
  fs::last_write_time(file, time);
  EXPECT_EQ(verdict(store::VerifyLevel::quick), "(no error)");
  EXPECT_THAT(verdict(store::VerifyLevel::full), HasSubstr("'a' does not match its checksum"));
}

}  // namespace
}  // namespace airlock::test
