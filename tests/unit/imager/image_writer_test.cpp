#include "imager/image_writer.h"

#include <list>
#include <random>

#include "imager/erofs.h"
#include "imager/trees.h"

namespace airlock::test {
namespace {

// An image in the making, with a boundary after each tar layer.
struct StackedImage {
  explicit StackedImage(size_t most_kept = 0, size_t public_layers = 0) : writer(most_kept, public_layers) {}

  void add(const std::vector<std::string>& entries, bool exists = false) {
    apply_tar(tree, bytes.emplace_back(tar_with(entries)), imager::TarKind::layer, budget);
    exists ? writer.note_existing_layer(tree) : writer.note_boundary(tree, bytes.size());
  }
  wire::WrittenImage write() const { return writer.write(tree, folder.path()); }
  imager::Tree read(size_t first, size_t end) {
    imager::Tree stacked;
    for (size_t i = first; i < end; ++i)
      imager::erofs::read(bytes.emplace_back(read_file(folder.path() / std::to_string(i))), stacked, budget);
    return stacked;
  }

  OwnedFolder folder = scratch_folder();
  std::list<std::string> bytes;
  imager::Budget budget{1 << 24};
  imager::Tree tree;
  imager::ImageWriter writer;
};

TEST(ImageWriter, SeededStacksReadBackAsTheTreeThatTheyWereWrittenFrom) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    StackedImage image;
    for (int layer = 0; layer < 8; ++layer) {
      const std::string top = std::to_string(random() % 3);
      const std::string inner = top + "/" + std::to_string(random() % 3);
      const std::vector<std::vector<std::string>> changes{
          {top + "/", inner},
          {top + "/", inner + "/", inner + "/f"},
          {top},
          {".wh." + top},
          {top + "/", top + "/.wh..wh..opq", fmt::format("{} -> {}", inner, top)},
          {top + "/", fmt::format("{}: {}", inner, layer)}};
      image.add(changes[random() % changes.size()]);
    }
    EXPECT_EQ(listing_of(image.read(0, image.write().written).root()), listing_of(image.tree.root())) << seed;
  }
}

TEST(ImageWriter, ALayerHasOnlyWhatChangedButAllNamesOfANewlyLinkedFile) {
  StackedImage image;
  image.add({"d/", "d/old: same", "d/linked: shared"});
  image.add({"twin => d/linked"});
  EXPECT_THAT(image.write().ends, ElementsAre(1, 2));
  const imager::Tree top = image.read(1, 2);
  EXPECT_THAT(listing_of(top.root()), ElementsAre("d/", "d/linked: shared", "twin: shared"));
  EXPECT_EQ(top.find({"twin"}), top.find({"d", "linked"}));
}

TEST(ImageWriter, ADeletedFileIsInNoLayerUnlessThatIsPublic) {
  StackedImage imported;
  for (const char* entry : {"system: kept", "key: secret", "more: kept", ".wh.key"}) imported.add({entry});
  EXPECT_THAT(imported.write().ends, ElementsAre(1, 4));
  for (const auto& file : fs::directory_iterator(imported.folder.path()))
    EXPECT_FALSE(contains(read_file(file), "secret"));

  for (const size_t public_layers : {1, 2}) {
    StackedImage built(7, public_layers);
    built.add({"system: kept"}, /*exists=*/true);
    built.add({"key: secret"}, /*exists=*/true);
    built.add({".wh.key", "new"});
    EXPECT_EQ(built.write().kept, public_layers);
  }
}

TEST(ImageWriter, BoundariesAreAtTheTopThePreferredPlaceAndAfterTheLargestLayers) {
  EXPECT_THAT(imager::choose_boundaries({50, 1, 90, 1, 1, 1}, 4, 4), ElementsAre(1, 3, 4, 6));
  EXPECT_THAT(imager::choose_boundaries({50, 1, 90, 1}, 1, 2), ElementsAre(4));
  EXPECT_THAT(imager::choose_boundaries({1, 1}, 6, 0), ElementsAre(1, 2));
}

}  // namespace
}  // namespace airlock::test
