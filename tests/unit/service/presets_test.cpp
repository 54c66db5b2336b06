#include "service/egress/presets.h"

#include "service/egress/mirror_list.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(Presets, AllowDownloadsFromWhatTheSettingsNameAndPassNoPasswordOn) {
  const std::string lines =
      "pip index https://me:p@ss@a.test:8443/simple?token=x\npip links /local/wheels\napt source "
      "http://b.test/debian/\n"
      "apt source file:/cdrom\nnpm @acme:registry https://c.test/npm/\n";
  const auto pip = service::preset_from("@pip", lines);
  EXPECT_EQ(policy::describe(pip.rules), "'GET,HEAD a.test:8443'");
  EXPECT_EQ(pip.env.at("PIP_INDEX_URL"), "https://a.test:8443/simple");
  EXPECT_EQ(policy::describe(service::preset_from("@apt", lines).rules), "'GET,HEAD b.test:80/debian/**'");
  EXPECT_EQ(service::preset_from("@npm", lines).env.at("npm_config_@acme:registry"), "https://c.test/npm/");
}

TEST(MirrorList, StandsForItsMirrorsOnTheWebByPriority) {
  const auto folder = scratch_folder();
  write_file(
      folder.path() / "debian.list",
      "# a note\r\nhttp://c.test/debian\r\n\r\nfile:/srv/debian\nhttps://b.test/d\tpriority:2\ttype:deb\n"
      "https://a.test/d\tpriority:1");
  EXPECT_THAT(service::web_mirrors_of("mirror+file:" + folder.path().native() + "/debian.list/"),
              ElementsAre("https://a.test/d", "https://b.test/d", "http://c.test/debian"));
  EXPECT_THAT(service::web_mirrors_of("http://a.test/d/"), ElementsAre("http://a.test/d/"));
  EXPECT_TRUE(service::web_mirrors_of("file:/srv/debian").empty());
}

}  // namespace
}  // namespace airlock::test
