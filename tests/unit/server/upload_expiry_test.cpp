#include "server/e2b/templates/upload_expiry.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(UploadExpiry, OnlyABuildThatCouldHaveLookedItUpKeepsAnUpload) {
  using server::e2b::is_upload_expired;
  const SteadyClock::time_point used;
  EXPECT_FALSE(is_upload_expired(used, {}, used + 30min));
  EXPECT_TRUE(is_upload_expired(used, {}, used + 3h));
  EXPECT_FALSE(is_upload_expired(used, {used + 1s}, used + 3h));
  EXPECT_TRUE(is_upload_expired(used, {used + 2h}, used + 3h));
}

}  // namespace
}  // namespace airlock::test
