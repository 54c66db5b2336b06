#include "store/artifacts/s3/pack.h"

#include <random>

#include <fcntl.h>

#include "base/units.h"
#include "support.h"

namespace airlock::test {
namespace {

struct StoredPack {
  StoredPack(const Path& file, const std::optional<Path>& parent) {
    store::write_pack(key, {{"file", {file, parent}}},
                      [&](size_t, std::string_view part) { parts.emplace_back(part); });
  }

  void apply_to(const Path& folder) const {
    store::apply_pack(
        key, [&](size_t index) { return index < parts.size() ? std::optional(parts[index]) : std::nullopt; },
        folder, [](size_t) {});
  }

  store::PackKey key{std::string(32, 'k'), "id"};
  std::vector<std::string> parts;
};

std::string noise(size_t bytes, unsigned seed) {
  std::mt19937 random(seed);
  std::string text(bytes, '\0');
  for (char& byte : text) byte = static_cast<char>(random());
  return text;
}

TEST(Pack, AppliedToItsParentGivesTheFileWhateverTheirPagesAndSizes) {
  std::string similar = noise(4096, 1);
  similar[7] ^= 1;
  const std::vector<std::string> pieces{std::string(4096, '\0'), noise(4096, 1),         similar,
                                        noise(4096, 2),          std::string(8192, 'a'), "odd"};
  const auto folder = scratch_folder();
  check_property(
      [&] {
        const std::string content = text_from(pieces, 12);
        write_file(folder.path() / "file", text_from(pieces, 12));
        write_file(folder.path() / "child", content);
        StoredPack(folder.path() / "child", folder.path() / "file").apply_to(folder.path());
        RC_ASSERT(read_file(folder.path() / "file") == content);
      },
      200);
}

TEST(Pack, APageThatHasBarelyChangedCostsAlmostNothing) {
  const auto folder = scratch_folder();
  std::string content = noise(kMiB, 1);
  write_file(folder.path() / "parent", content);
  for (size_t at = 0; at < content.size(); at += 4096) content[at] ^= 1;
  write_file(folder.path() / "child", content);
  EXPECT_LT(StoredPack(folder.path() / "child", folder.path() / "parent").parts.at(0).size(), 2000U);
}

TEST(Pack, IsRefusedIfAPartIsMissingOrOutOfPlaceOrItIsAnothers) {
  const auto folder = scratch_folder();
  const std::string content = noise(kMiB, 1);
  const Fd file = open_file(folder.path() / "whole", O_WRONLY | O_CREAT);
  // A frame is compressed alone, so the repeats do not shrink.
  for (int count = 0; count < 18; ++count) write_all(file.get(), content);
  const StoredPack whole(folder.path() / "whole", std::nullopt);
  ASSERT_EQ(whole.parts.size(), 3U);
  whole.apply_to(folder.path());
  EXPECT_TRUE(read_file(folder.path() / "file") == read_file(folder.path() / "whole"));

  const auto failure_after = [&](const std::function<void(StoredPack&)>& damage) {
    StoredPack pack = whole;
    damage(pack);
    return error_of([&] { pack.apply_to(folder.path()); });
  };
  EXPECT_THAT(failure_after([](auto& pack) { pack.parts.pop_back(); }), HasSubstr("part 2 is missing"));
  EXPECT_THAT(failure_after([](auto& pack) { std::swap(pack.parts[1], pack.parts[2]); }),
              HasSubstr("does not decrypt"));
  EXPECT_THAT(failure_after([](auto& pack) { pack.key.pack_id = "other"; }), HasSubstr("does not decrypt"));
}

}  // namespace
}  // namespace airlock::test
