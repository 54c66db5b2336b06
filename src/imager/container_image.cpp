#include "imager/container_image.h"

#include "base/digest.h"
#include "base/os/arch.h"
#include "base/units.h"

namespace airlock::imager {
namespace {

constexpr size_t kMaxDocumentBytes = 8 * kMiB;
constexpr std::string_view kDigestPrefix = "sha256:";

struct Descriptor {
  std::string digest;
};
BOOST_DESCRIBE_STRUCT(Descriptor, (), (digest))

struct Manifest {
  std::optional<Descriptor> config;
  std::optional<std::vector<Descriptor>> layers;
};
BOOST_DESCRIBE_STRUCT(Manifest, (), (config, layers))

struct RootFilesystem {
  std::optional<std::vector<std::string>> diff_ids;
};
BOOST_DESCRIBE_STRUCT(RootFilesystem, (), (diff_ids))

struct Configuration {
  std::string architecture;
  std::string os;
  RootFilesystem rootfs;
  json::value config;
};
BOOST_DESCRIBE_STRUCT(Configuration, (), (architecture, os, rootfs, config))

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

template <class Document>
Document parse_document(std::string_view text) {
  if (text.size() > kMaxDocumentBytes)
    fail(Code::image_invalid, "it is longer than {} bytes", kMaxDocumentBytes);
  return decode<Document>(text);
}

void require_digest(std::string_view bytes, const std::string& expected, std::string_view what) {
  if (const std::string actual = std::string(kDigestPrefix) + sha256(bytes); actual != expected)
    fail(Code::image_invalid, "{} has the digest {}, and should have {}", what, actual, quote(expected));
}

std::string_view read_blob(Workspace& workspace, const Path& folder, const Descriptor& blob) {
  if (!blob.digest.starts_with(kDigestPrefix) || !is_word(blob.digest.substr(kDigestPrefix.size()), ""))
    fail(Code::image_invalid, "{} is not a SHA-256 digest", quote(blob.digest));
  const std::string_view bytes = workspace.read(folder / blob.digest.substr(kDigestPrefix.size()));
  require_digest(bytes, blob.digest, "it");
  return bytes;
}

}  // namespace

json::value unpack_container_image(Workspace& workspace, const Path& folder, Tree& tree) {
  const auto manifest = within(
      "its manifest", [&] { return parse_document<Manifest>(workspace.read(folder / "manifest.json")); });
  if (!manifest.config)
    fail(Code::image_invalid, "its manifest uses the obsolete schema 1, or does not describe an image");
  const auto configuration = within("its configuration", [&] {
    return parse_document<Configuration>(read_blob(workspace, folder, *manifest.config));
  });
  if (configuration.os != "linux" || configuration.architecture != arch::kDebianName) {
    fail(Code::image_invalid, "it is for the system and architecture {}, and this host runs linux/{}",
         quote(configuration.os + "/" + configuration.architecture), arch::kDebianName);
  }
  const auto layers = manifest.layers.value_or(std::vector<Descriptor>());
  const auto contents = configuration.rootfs.diff_ids.value_or(std::vector<std::string>());
  if (layers.size() != contents.size()) {
    fail(Code::image_invalid, "its manifest has {} layers, but its configuration lists {}", layers.size(),
         contents.size());
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    within(fmt::format("layer {} of {}", i + 1, layers.size()), [&] {
      const std::string_view tar = workspace.decompress(read_blob(workspace, folder, layers[i]));
      require_digest(tar, contents[i], "its content");
      apply_tar(tree, tar, TarKind::layer, workspace.budget());
    });
  }

  // Docker makes a working directory and the places of volumes, if the image lacks them.
  const auto make_folder = [&](std::string_view path) {
    const Place place = tree.resolve(path, Tree::LastLink::follow);
    if (!tree.find(place)) tree.put(place, Node::folder());
  };
  boost::system::error_code missing;
  const json::value* workdir = configuration.config.find_pointer("/WorkingDir", missing);
  if (workdir != nullptr && workdir->is_string()) make_folder(workdir->get_string());
  const json::value* volumes = configuration.config.find_pointer("/Volumes", missing);
  if (volumes != nullptr && volumes->is_object()) {
    for (const auto& volume : volumes->get_object()) make_folder(volume.key());
  }
  return configuration.config;
}

}  // namespace airlock::imager
