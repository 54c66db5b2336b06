#include <sys/stat.h>

#include "base/os/sockets.h"
#include "base/units.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(Files, ACloneKeepsContentAndHoles) {
  const auto folder = scratch_folder();
  make_sparse_file(folder.path() / "a", 64 * kMiB);
  write_all_at(open_file(folder.path() / "a", O_WRONLY).get(), "middle", 32 * kMiB);
  clone_file(folder.path() / "a", folder.path() / "b");
  EXPECT_TRUE(read_file(folder.path() / "a") == read_file(folder.path() / "b"));
  struct stat status{};
  ASSERT_EQ(::stat((folder.path() / "b").c_str(), &status), 0);
  EXPECT_LT(status.st_blocks, 8192);
}

TEST(Files, WhatSomeoneHostileLeftIsNotFollowed) {
  const auto folder = scratch_folder();
  write_file(folder.path() / "real", "x");
  const Fd listener = listen_unix(folder.path() / "socket");
  fs::create_symlink("real", folder.path() / "file-link");
  fs::create_symlink("socket", folder.path() / "socket-link");
  ASSERT_EQ(::mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(open_untrusted_file(folder.path() / "real"));
  EXPECT_TRUE(connect_unix(folder.path() / "socket"));
  EXPECT_THAT(error_of([&] { open_untrusted_file(folder.path() / "file-link"); }),
              HasSubstr("not a regular file"));
  EXPECT_THAT(error_of([&] { open_untrusted_file(folder.path() / "pipe"); }),
              HasSubstr("not a regular file"));
  EXPECT_THAT(error_of([&] { connect_unix(folder.path() / "socket-link"); }), HasSubstr("not a socket"));
}

TEST(Files, ASocketsPathMayBeLong) {
  const auto folder = scratch_folder();
  const Path deep = folder.path() / std::string(200, 'd');
  fs::create_directory(deep);
  const Fd listener = listen_unix(deep / "socket");
  EXPECT_TRUE(connect_unix(deep / "socket"));
  EXPECT_FALSE(connect_unix(deep / "other"));
}

}  // namespace
}  // namespace airlock::test
