#include "imager/copy.h"

#include "imager/trees.h"

namespace airlock::test {
namespace {

struct Copied {
  Copied(const std::vector<std::string>& context, const std::vector<std::string>& beneath,
         wire::CopyFiles job) {
    write_file(folder.path() / "from", tar_with(context));
    write_file(folder.path() / "onto", tar_with(beneath));
    job.from = {.layers = {"from"}};
    job.onto = {.layers = {"onto"}};
    job.from_context = true;
    result = imager::copy_files(workspace, job, [&](std::string_view piece) { layer += piece; });
    apply_tar(tree, layer, imager::TarKind::layer, workspace.budget());
  }
  std::vector<std::string> listing() const { return listing_of(tree.root()); }

  OwnedFolder folder = scratch_folder();
  imager::Workspace workspace{folder.path(), folder.path(), 1 << 20};
  std::string layer;
  wire::CopiedFiles result;
  imager::Tree tree;
};

wire::CopyFiles copying(std::vector<std::string> sources, std::string destination) {
  return {.sources = std::move(sources), .destination = std::move(destination)};
}

TEST(Copy, AFileGoesIntoAFolderOrTakesTheName) {
  EXPECT_THAT(Copied({"f: x"}, {}, copying({"f"}, "/a/b")).listing(), ElementsAre("a/", "a/b: x"));
  EXPECT_THAT(Copied({"f: x"}, {}, copying({"f"}, "/a/")).listing(), ElementsAre("a/", "a/f: x"));
  EXPECT_THAT(Copied({"f: x", "l -> f"}, {"a/"}, copying({"./l"}, "/a")).listing(),
              ElementsAre("a/", "a/l: x"));
}

TEST(Copy, AFolderGivesItsContentsAndLinksLeadToRealPlaces) {
  EXPECT_THAT(
      Copied({"d/lib/f", "d/l -> /x"}, {"usr/lib/", "lib -> usr/lib"}, copying({"d/"}, "/")).listing(),
      ElementsAre("l -> /x", "usr/", "usr/lib/", "usr/lib/f"));
}

TEST(Copy, WildcardsMayMatchNothing) {
  EXPECT_THAT(
      Copied({"a/1.txt", "b/2.txt", "b/.3.txt", "b/4.md"}, {}, copying({"*/*.txt", "none*"}, "/")).listing(),
      ElementsAre(".3.txt", "1.txt", "2.txt"));
  EXPECT_EQ(Copied({"a"}, {}, copying({"b*"}, "/x/")).result.entries, 0U);
}

TEST(Copy, OwnersComeFromTheImage) {
  const auto owner = [](std::optional<std::string> text) {
    wire::CopyFiles job = copying({"f"}, "/");
    job.owner = std::move(text);
    const Copied copied({"f"}, {"etc/passwd: app:x:5:6::/:/bin/sh\n", "etc/group: staff:x:9:\n"}, job);
    return fmt::format("{}:{}", copied.tree.find({"f"})->uid, copied.tree.find({"f"})->gid);
  };
  EXPECT_EQ(owner({}), "0:0");
  EXPECT_EQ(owner("app"), "5:6");
  EXPECT_EQ(owner("5"), "5:5");
  EXPECT_EQ(owner("app:staff"), "5:9");
}

TEST(Copy, TheFingerprintFollowsOnlyWhatIsCopied) {
  const auto print = [](const std::vector<std::string>& context) {
    return Copied(context, {}, copying({"a"}, "/")).result.fingerprint;
  };
  EXPECT_EQ(print({"a: 1", "b: 1"}), print({"a: 1", "b: 2"}));
  EXPECT_NE(print({"a: 1"}), print({"a: 2"}));
}

TEST(Copy, RefusesToLoseAFile) {
  EXPECT_THAT(error_of([] { Copied({"a", "b"}, {}, copying({"a", "b"}, "/x")); }), HasSubstr("ends in '/'"));
  EXPECT_THAT(error_of([] { Copied({"d/x"}, {"x/y"}, copying({"d"}, "/")); }), HasSubstr("a file onto '/x'"));
  EXPECT_THAT(error_of([] { Copied({"d/x/"}, {"x"}, copying({"d"}, "/")); }),
              HasSubstr("a folder onto '/x'"));
  EXPECT_THAT(error_of([] { Copied({".wh.x"}, {"x"}, copying({"."}, "/")); }), HasSubstr("whiteout"));
  EXPECT_THAT(error_of([] { Copied({"a"}, {"x"}, copying({"a"}, "/.wh.x")); }), HasSubstr("whiteout"));
}

TEST(Copy, ParentsKeepsEachPathFromItsPivot) {
  const auto copied = [](const std::string& source) {
    wire::CopyFiles job = copying({source}, "/to");
    job.keep_parents = true;
    return Copied({"x/a.txt: 1", "x/y/b.txt: 2", "x/y/c.md: 3"}, {}, job).listing();
  };
  EXPECT_THAT(copied("./x/*/b.txt"), ElementsAre("to/", "to/x/", "to/x/y/", "to/x/y/b.txt: 2"));
  EXPECT_THAT(copied("./x/./y"), ElementsAre("to/", "to/y/", "to/y/b.txt: 2", "to/y/c.md: 3"));
  EXPECT_THAT(copied("x/./**/*.txt"), ElementsAre("to/", "to/a.txt: 1", "to/y/", "to/y/b.txt: 2"));
  EXPECT_THAT(error_of([&] { copied("x/absent"); }), HasSubstr("is not in"));

  wire::CopyFiles job = copying({"x/f"}, "/");
  job.keep_parents = true;
  job.mode = "go=";
  EXPECT_EQ(Copied({"x/", "x/f: 1"}, {}, job).tree.find({"x"})->mode & 077, 0);
}

TEST(Copy, ExcludedPatternsStartAtEachSource) {
  const auto copied = [](const std::string& source, std::vector<std::string> excluded) {
    wire::CopyFiles job = copying({source}, "/to/");
    job.excluded = std::move(excluded);
    return Copied({"s/a.md: 1", "s/b.txt: 2", "s/y/c.md: 3"}, {}, job).listing();
  };
  EXPECT_THAT(copied("s", {"*.md"}), ElementsAre("to/", "to/b.txt: 2", "to/y/", "to/y/c.md: 3"));
  EXPECT_THAT(copied("s", {"**/*.md"}), ElementsAre("to/", "to/b.txt: 2", "to/y/"));
  EXPECT_THAT(copied("s/*.*", {"*.txt"}), ElementsAre("to/", "to/a.md: 1"));
  EXPECT_THAT(copied("s", {"*", "!y/c.md"}), ElementsAre("to/", "to/y/", "to/y/c.md: 3"));
}

}  // namespace
}  // namespace airlock::test
