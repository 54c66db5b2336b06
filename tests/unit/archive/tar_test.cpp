#include "archive/tar.h"

#include <memory>

#include <archive.h>
#include <archive_entry.h>

#include "support.h"

namespace airlock::test {
namespace {

void unpack_all(std::string_view archive, const Path& folder, const UnpackOptions& options) {
  unpack_tar([&] { return std::exchange(archive, {}); }, folder, options);
}

TEST(Tar, ACutOffArchiveIsAnErrorAndKeepsTheOldFile) {
  const auto folder = scratch_folder();
  write_file(folder.path() / "new", std::string(5000, 'n'));
  write_file(folder.path() / "old", "old");
  std::string archive;
  pack_tar(folder.path() / "new", "file", [&](std::string_view bytes) { archive += bytes; });
  EXPECT_THAT(error_of([&] { unpack_all(archive.substr(0, 3000), folder.path(), {"old"}); }),
              HasSubstr("damaged"));
  EXPECT_EQ(read_file(folder.path() / "old"), "old");
  unpack_all(archive, folder.path(), {"old"});
  EXPECT_EQ(read_file(folder.path() / "old").size(), 5000U);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

std::string random_archive(const Path& outside) {
  const auto name = [&] {
    return *rc::gen::element<std::string>("top", "top", "top", "..", outside) +
           text_from({"/a", "/b", "/..", "/.", "/victim"}, 3);
  };
  std::string bytes(65536, '\0');
  size_t used = 0;
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                       archive_write_free);
  archive_write_set_format_gnutar(writer.get());
  archive_write_open_memory(writer.get(), bytes.data(), bytes.size(), &used);
  for (int count = *rc::gen::inRange(1, 6); count > 0; --count) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    const auto type = *rc::gen::element<mode_t>(AE_IFREG, AE_IFDIR, AE_IFLNK, 0);
    archive_entry_set_pathname(entry.get(), name().c_str());
    archive_entry_set_mode(entry.get(), (type == 0 ? AE_IFREG : type) | 0777);
    const std::string link =
        *rc::gen::element<std::string>(outside, outside / "victim", "../../outside", "a");
    if (type == AE_IFLNK) archive_entry_set_symlink(entry.get(), link.c_str());
    if (type == 0) archive_entry_set_hardlink(entry.get(), name().c_str());
    archive_write_header(writer.get(), entry.get());
  }
  archive_write_close(writer.get());
  return bytes;
}

TEST(Tar, NoArchiveTouchesAnythingOutside) {
  int unpacked = 0;
  check_property([&] {
    const auto folder = scratch_folder();
    const Path outside = folder.path() / "outside";
    fs::create_directories(outside);
    fs::create_directories(folder.path() / "inside");
    write_file(outside / "victim", "untouched");
    const std::string archive = random_archive(outside);
    if (error_of([&] { unpack_all(archive, folder.path() / "inside", {"copy"}); }) == "(no error)")
      ++unpacked;
    RC_ASSERT(read_file(outside / "victim") == "untouched");
    RC_ASSERT(fs::hard_link_count(outside / "victim") == 1U);
    RC_ASSERT(fs::status(outside / "victim").permissions() == fs::perms(0600));
    RC_ASSERT(std::distance(fs::directory_iterator(outside), {}) == 1);
    RC_ASSERT(std::distance(fs::directory_iterator(folder.path()), {}) == 2);
    for (const auto& entry : fs::directory_iterator(folder.path() / "inside"))
      RC_ASSERT(entry.path().filename() == "copy");
  });
  EXPECT_GT(unpacked, 20);
}

}  // namespace
}  // namespace airlock::test
