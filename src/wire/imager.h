// The jobs of airlock-imager, which does all the reading of images, layers and build contexts, in a jail.
//
// It reads one Call from standard input, writes the file that it makes to standard output, and ends with its
// reply, or a Failure, on standard error. Files are named within kImagerInputs. What it says is untrusted.
#pragma once

#include "wire/frame.h"

namespace airlock::wire {

inline constexpr std::string_view kImagerInputs = "/in";
inline constexpr std::string_view kImagerSpool = "/spool";

// A tree of files: an EROFS image, or nothing, with plain tar layers over it.
struct Stack {
  std::string image;
  std::vector<std::string> layers;
};
BOOST_DESCRIBE_STRUCT(Stack, (), (image, layers))

struct ConvertedImage {
  json::value config;  // The field "config" of the image's configuration.
};
BOOST_DESCRIBE_STRUCT(ConvertedImage, (), (config))

// Makes an EROFS image of a container image, in the layout of skopeo's "dir:".
struct ConvertImage {
  static constexpr std::string_view kOp = "convert";
  using Reply = ConvertedImage;
  std::string folder;
  uint64_t max_bytes = 0;  // Here and below: of all that it unpacks.
};
BOOST_DESCRIBE_STRUCT(ConvertImage, (), (folder, max_bytes))

// Makes an EROFS image.
struct FlattenStack {
  static constexpr std::string_view kOp = "flatten";
  using Reply = Done;
  Stack stack;
  std::vector<std::string> omitted;  // Paths.
  uint64_t max_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(FlattenStack, (), (stack, omitted, max_bytes))

struct CopiedFiles {
  uint64_t entries = 0;
  std::string fingerprint;  // A SHA-256 of all but their times.
};
BOOST_DESCRIBE_STRUCT(CopiedFiles, (), (entries, fingerprint))

// Makes the layer of a Dockerfile's COPY or ADD. With nothing to copy, it makes the folder, as WORKDIR does.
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
