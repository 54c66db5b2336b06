// Divides a tree into EROFS layers. Each layer is the difference between two states of the tree, so the
// guest's overlay shows exactly the last state, however the tar layers that led there wrote their whiteouts
// and links.
//
// Root in a guest can read the files that a higher layer hides. So a layer that holds a file which has been
// deleted or emptied since is merged into the next one, unless it is public.
#pragma once

#include <set>

#include "imager/tree.h"
#include "wire/imager.h"

namespace airlock::imager {

class ImageWriter {
 public:
  // Of the existing layers, at most `most_kept` stay, and the first `public_layers` stay whatever was
  // deleted.
  ImageWriter(size_t most_kept, size_t public_layers)
      : most_kept_(most_kept), public_layers_(public_layers) {}

  // Call it after each existing layer has been read into the tree.
  void note_existing_layer(const Tree& tree);
  // A new layer may end at this state of the tree. The result's `ends` has the `position` of those that do.
  void note_boundary(const Tree& tree, size_t position);
  // Writes the new layers into a folder, named by their numbers from 0.
  wire::WrittenImage write(const Tree& tree, const Path& folder) const;

 private:
  size_t most_kept_;
  size_t public_layers_;
  std::vector<Node> existing_;
  std::vector<std::pair<size_t, Node>> boundaries_;
};

// Chooses where to divide a container image's layers, which have these sizes, into at most `most_runs` runs.
// A boundary is the count of the layers beneath it. There is one at the top, one at `preferred` if that is
// within the image, and the others follow the largest layers, which are the ones most worth sharing.
std::set<size_t> choose_boundaries(const std::vector<uint64_t>& sizes, size_t most_runs, size_t preferred);

}  // namespace airlock::imager
