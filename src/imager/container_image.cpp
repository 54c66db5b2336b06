#include "imager/container_image.h"

#include "base/digest.h"
#include "base/units.h"
#include "imager/erofs.h"
#include "imager/image_writer.h"

namespace airlock::imager {
namespace {

constexpr size_t kMaxDocumentBytes = 8 * kMiB;
constexpr std::string_view kDigestPrefix = "sha256:";
// An import leaves room for a few builds on top of it.
constexpr size_t kUsualLayers = kMostLayers - 2;
// One more layer may be needed for the folders that the image lacks.
constexpr size_t kMostImportedLayers = kMostLayers - 1;

struct Descriptor {
  std::string digest;
  std::optional<std::vector<std::string>> urls;
};
BOOST_DESCRIBE_STRUCT(Descriptor, (), (digest, urls))

// An index has `manifests`, and a manifest has `layers`.
struct Listing {
  std::optional<std::vector<Descriptor>> manifests;
  std::optional<std::vector<Descriptor>> layers;
};
BOOST_DESCRIBE_STRUCT(Listing, (), (manifests, layers))

// Says which part of the image a fault is in.
template <class Work>
auto within(std::string_view part, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() == Code::too_large || error.code() == Code::disk_full) throw;
    fail(Code::image_invalid, "{}: {}", part, error.what());
  }
}

Listing parse_listing(std::string_view text) {
  if (text.size() > kMaxDocumentBytes)
    fail(Code::image_invalid, "it is longer than {} bytes", kMaxDocumentBytes);
  return decode<Listing>(text);
}

void require_digest(std::string_view bytes, const std::string& expected, std::string_view what) {
  if (const std::string actual = std::string(kDigestPrefix) + sha256(bytes); actual != expected)
    fail(Code::image_invalid, "{} has the digest {}, and should have {}", what, actual, quote(expected));
}

std::string hex_of(const Descriptor& blob) {
  if (!blob.digest.starts_with(kDigestPrefix) || !is_word(blob.digest.substr(kDigestPrefix.size()), ""))
    fail(Code::image_invalid, "{} is not a SHA-256 digest", quote(blob.digest));
  return blob.digest.substr(kDigestPrefix.size());
}

std::string_view read_blob(Workspace& workspace, const Path& layout, const Descriptor& blob) {
  const std::string_view bytes = workspace.read(layout / "blobs/sha256" / hex_of(blob));
  require_digest(bytes, blob.digest, "it");
  return bytes;
}

std::vector<Descriptor> list_layers(Workspace& workspace, const Path& layout) {
  const auto manifests = parse_listing(workspace.read(layout / "index.json")).manifests;
  if (!manifests || manifests->size() != 1) fail(Code::image_invalid, "there is not exactly one");
  return parse_listing(read_blob(workspace, layout, manifests->front()))
      .layers.value_or(std::vector<Descriptor>());
}

}  // namespace

wire::WrittenImage convert_container_image(Workspace& workspace, const wire::ConvertImage& job,
                                           const Path& into) {
  const auto layers = within("its manifest", [&] { return list_layers(workspace, job.folder); });
  if (layers.size() != job.diff_ids.size()) {
    fail(Code::image_invalid, "its manifest has {} layers, but its configuration lists {}", layers.size(),
         job.diff_ids.size());
  }
  const auto name_of_layer = [&](size_t index) {
    return fmt::format("layer {} of {}", index + 1, layers.size());
  };
  std::vector<std::string_view> tars;
  std::vector<uint64_t> sizes;
  for (size_t i = job.known_count; i < layers.size(); ++i) {
    within(name_of_layer(i), [&] {
      if (layers[i].urls && !layers[i].urls->empty())
        fail(Code::image_invalid,
             "it is a foreign layer, which lies at a URL of its own: import a docker save archive of the "
             "image");
      tars.push_back(workspace.decompress(read_blob(workspace, job.folder, layers[i])));
      require_digest(tars.back(), job.diff_ids[i], "its content");
    });
    sizes.push_back(tars.back().size());
  }

  const size_t kept = std::min(job.known.size(), tars.empty() ? kMostImportedLayers : kUsualLayers);
  ImageWriter writer(kept, /*public_layers=*/kept);
  Tree tree;
  for (const auto& layer : job.known) {
    erofs::read(workspace.read(layer), tree, workspace.budget());
    writer.note_existing_layer(tree);
  }
  const size_t common = job.common_count - job.known_count;
  const size_t most_layers =
      std::min(std::max(kUsualLayers, kept + (common > 0 ? 2 : 1)), kMostImportedLayers);
  const auto boundaries = choose_boundaries(sizes, most_layers - kept, common);
  for (size_t i = 0; i < tars.size(); ++i) {
    within(name_of_layer(job.known_count + i),
           [&] { apply_tar(tree, tars[i], TarKind::layer, workspace.budget()); });
    if (boundaries.contains(i + 1)) writer.note_boundary(tree, job.known_count + i + 1);
  }
  for (const auto& path : job.folders) {
    const Place place = tree.resolve(path, Tree::LastLink::follow);
    if (!tree.find(place)) tree.put(place, Node::folder());
  }
  wire::WrittenImage image = writer.write(tree, into);
  std::ranges::transform(layers, std::back_inserter(image.blobs), hex_of);
  return image;
}

}  // namespace airlock::imager
