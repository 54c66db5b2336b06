#include <list>

#include <sys/sysmacros.h>

#include "base/os/process.h"
#include "imager/erofs.h"
#include "imager/trees.h"

namespace airlock::test {
namespace {

using Entries = std::vector<std::string>;

struct Layered {
  explicit Layered(const std::vector<Entries>& layers, uint64_t max_bytes = 1 << 24) : budget(max_bytes) {
    for (const auto& entries : layers) add(tar_with(entries));
  }
  void add(std::string tar) {
    apply_tar(tree, tars.emplace_back(std::move(tar)), imager::TarKind::layer, budget);
  }
  Entries listing() const { return listing_of(tree.root()); }

  std::list<std::string> tars;
  imager::Tree tree;
  imager::Budget budget;
};

TEST(Layer, AWhiteoutHidesOnlyEarlierLayers) {
  EXPECT_THAT(Layered({{"a/old", "b"}, {"a/new", ".wh.a", ".wh.b", "c", ".wh.c", "no/.wh.such"}}).listing(),
              ElementsAre("a/", "a/new", "c"));
}

TEST(Layer, AnOpaqueFolderKeepsItsOwnLayerWhereverTheMarkStands) {
  for (const Entries& upper : {Entries{"a/.wh..wh..opq", "a/b/new"}, Entries{"a/b/new", "a/.wh..wh..opq"}})
    EXPECT_THAT(Layered({{"a/b/old", "a/old", "z"}, upper}).listing(),
                ElementsAre("a/", "a/b/", "a/b/new", "z"));
  EXPECT_THAT(Layered({{"old"}, {".wh..wh..opq", "new"}}).listing(), ElementsAre("new"));
}

TEST(Layer, AWriteFollowsLinksOnTheWayButReplacesOneAtTheEnd) {
  EXPECT_THAT(
      Layered({{"usr/lib/", "lib -> usr/lib", "abs -> /usr", "last -> usr"}, {"lib/a", "abs/b", "last/"}})
          .listing(),
      ElementsAre("abs -> /usr", "last/", "lib -> usr/lib", "usr/", "usr/b", "usr/lib/", "usr/lib/a"));
}

TEST(Layer, ReplacingOneNameOfAFileLeavesItsOthers) {
  EXPECT_THAT(Layered({{"a: old", "b => a"}, {"c => /b", "a: new"}}).listing(),
              ElementsAre("a: new", "b: old", "c: old"));
}

TEST(Layer, RefusesWhatCannotBe) {
  const std::vector<std::pair<Entries, std::string>> cases{
      {{"../x"}, "points outside"},
      {{"/a/../../x"}, "points outside"},
      {{"h => ../x"}, "points outside"},
      {{"d/", "h => d"}, "no file of the image"},
      {{"a -> b", "b -> a", "a/x"}, "loop of links"},
      {{"f", "f/x"}, "not a folder"},
      {{". -> x"}, "root must be a folder"},
      {{"a/.wh..."}, "names no file"},
      {{std::string(256, 'n')}, "too long"},
      {{"f: " + std::string(101, 'x')}, "unpacks to more than"}};
  for (const auto& each : cases)
    EXPECT_THAT(error_of([&] { Layered({each.first}, 100); }), HasSubstr(each.second));
}

TEST(Layer, IsRefusedWhereverItIsCutWithinAnEntry) {
  const std::string tar = tar_with({"f: " + std::string(1024, 'x')});
  for (size_t length = 1; length < 1536; length += 17)
    EXPECT_THAT(error_of([&] { Layered({}).add(tar.substr(0, length)); }), HasSubstr("cut off")) << length;
}

TEST(Erofs, KeepsEverythingAndPassesItsOwnChecker) {
  Layered layered({{"d/", "d/f: " + std::string(9000, 'x'), "h => d/f", "l -> " + std::string(4090, 't')}});
  const FileMetadata device{
      .mode = S_IFBLK | 0600, .uid = 70000, .modified = 1LL << 33, .device = makedev(259, 70000)};
  layered.tree.put({"dev"}, std::make_shared<imager::Node>(imager::Node{device}));
  const auto file = layered.tree.find({"h"});
  file->xattrs = {{"user.a", std::string(5000, '\0')}, {"security.capability", "x"}};
  file->content = {{10, "start"}, {8190, "across"}};
  for (int i = 0; i < 700; ++i) layered.tree.put({"many", "+" + std::to_string(i)}, imager::Node::folder());

  const auto folder = scratch_folder();
  imager::erofs::write(layered.tree.root(), open_file(folder.path() / "image", O_WRONLY | O_CREAT).get());
  run_tool({"fsck.erofs", "--extract", folder.path() / "image"});
  const std::string image = read_file(folder.path() / "image");
  imager::Tree again;
  imager::erofs::read(image, again, layered.budget);
  EXPECT_EQ(listing_of(again.root()), layered.listing());
  EXPECT_EQ(again.find({"h"}), again.find({"d", "f"}));
  EXPECT_EQ(again.find({"h"})->xattrs, file->xattrs);
  const auto node = again.find({"dev"});
  EXPECT_EQ(std::tie(node->mode, node->uid, node->modified, node->device),
            std::tie(device.mode, device.uid, device.modified, device.device));
}

}  // namespace
}  // namespace airlock::test
