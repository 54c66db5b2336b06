#include "base/os/file_mode.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include "base/error.h"

namespace airlock {
namespace {

TEST(FileMode, SymbolsMeanWhatTheyDoForChmod) {
  EXPECT_EQ(changed_mode(S_IFREG | 04600, "644"), S_IFREG | 0644);
  EXPECT_EQ(changed_mode(S_IFREG | 0644, "+x"), S_IFREG | 0755);
  EXPECT_EQ(changed_mode(S_IFREG | 0622, "a+rX,go-w"), S_IFREG | 0644);
  EXPECT_EQ(changed_mode(S_IFREG | 0700, "a+rX,go-w"), S_IFREG | 0755);
  EXPECT_EQ(changed_mode(S_IFDIR | 0600, "u=rwX,go=rX"), S_IFDIR | 0755);
  EXPECT_EQ(changed_mode(S_IFREG | 0745, "g=u-w,o="), S_IFREG | 0750);
  EXPECT_EQ(changed_mode(S_IFDIR | 0777, "g+s,+t"), S_IFDIR | 03777);
}

TEST(FileMode, RefusesAnythingElse) {
  for (const char* change : {"", "u", "rw", "u+q", "789", "17777", "u+x,", "u=go"})
    EXPECT_THROW(changed_mode(0, change), Error) << change;
}

}  // namespace
}  // namespace airlock
