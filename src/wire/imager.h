// The jobs of airlock-imager, which does all the reading of images, layers and build contexts, in a jail.
//
// It reads one Call from standard input, and ends with its reply, or a Failure, on standard error. Files are
// named within kImagerInputs. What it says is untrusted.
#pragma once

#include "model/image.h"
#include "wire/frame.h"

namespace airlock::wire {

inline constexpr std::string_view kImagerInputs = "/in";
inline constexpr std::string_view kImagerSpool = "/spool";

// The layers of an image are written here, and are named by their numbers from 0.
inline constexpr std::string_view kImagerOutputs = "/out";

// A tree of files: the EROFS layers of an image, with plain tar layers over them. Either list may be empty.
struct Stack {
  std::vector<std::string> image;
  std::vector<std::string> layers;
};
BOOST_DESCRIBE_STRUCT(Stack, (), (image, layers))

// An image is the first `kept` of the EROFS layers that its job was given, and then `written` new ones.
struct WrittenImage {
  size_t kept = 0;
  size_t written = 0;
  // For a container image, as in SourceLayers: `ends` is for the new layers, and `blobs` for the whole
  // source.
  std::vector<size_t> ends;
  std::vector<std::string> blobs;
};
BOOST_DESCRIBE_STRUCT(WrittenImage, (), (kept, written, ends, blobs))

// Makes an image of a container image, which is the only one in an OCI layout.
struct ConvertImage {
  static constexpr std::string_view kOp = "convert";
  using Reply = WrittenImage;
  std::string folder;
  std::vector<std::string> diff_ids;
  std::vector<std::string> folders;  // These are made if the image lacks them.
  // EROFS layers that stand for the first `known_count` of the container image's, which are not read.
  std::vector<std::string> known;
  size_t known_count = 0;
  size_t common_count = 0;  // So many of its layers are those of another image too.
  uint64_t max_bytes = 0;   // Here and below: of all that it unpacks.
};
BOOST_DESCRIBE_STRUCT(ConvertImage, (),
                      (folder, diff_ids, folders, known, known_count, common_count, max_bytes))

// Makes an image in which all the stack's tar layers are one EROFS layer.
struct MergeStack {
  static constexpr std::string_view kOp = "merge";
  using Reply = WrittenImage;
  Stack stack;
  std::vector<std::string> omitted;  // Paths.
  size_t public_layers = 0;          // As ImageWriter takes it.
  uint64_t max_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(MergeStack, (), (stack, omitted, public_layers, max_bytes))

struct CopiedFiles {
  uint64_t entries = 0;
  std::string fingerprint;  // A SHA-256 of all but their times.
};
BOOST_DESCRIBE_STRUCT(CopiedFiles, (), (entries, fingerprint))

// Writes the tar layer of a Dockerfile's COPY or ADD to standard output. With nothing to copy, it makes the
// folder, as WORKDIR does.
struct CopyFiles {
  static constexpr std::string_view kOp = "copy";
  using Reply = CopiedFiles;
  Stack from;
  Stack onto;
  std::vector<std::string> sources;  // They may have wildcards.
  StringMap documents;               // More sources, with their content.
  std::string destination;           // Absolute. One that ends in '/' is a folder.
  std::optional<std::string> owner;
  std::optional<std::string> mode;  // As chmod takes it.
  bool from_context = false;        // Its files belong to root, whatever it says.
  bool unpack_archives = false;
  bool keep_parents = false;          // Each source keeps its path, from its "/./" on if it has that.
  std::vector<std::string> excluded;  // Patterns, as in .dockerignore.
  std::optional<std::string> sha256;  // What the one source must have.
  uint64_t max_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(CopyFiles, (),
                      (from, onto, sources, documents, destination, owner, mode, from_context,
                       unpack_archives, keep_parents, excluded, sha256, max_bytes))

}  // namespace airlock::wire
