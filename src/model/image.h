// An image is a stack of read-only layers. Each layer is an EROFS file that is named by its SHA-256.
#pragma once

#include <string>
#include <vector>

#include "base/digest.h"
#include "base/text.h"

namespace airlock {

// Each layer is a drive of the guest, and Firecracker has room for 17 devices in all.
inline constexpr size_t kMostLayers = 8;

// The bottom layer comes first.
using LayerDigests = std::vector<std::string>;

// The record of a template or a sandbox has its bottom layer in `image`, and the rest in `upper_layers`.
template <class Record>
LayerDigests layers_of(const Record& record) {
  LayerDigests layers{record.image};
  layers.insert(layers.end(), record.upper_layers.begin(), record.upper_layers.end());
  return layers;
}

template <class Record>
void set_layers(Record& record, const LayerDigests& layers) {
  record.image = layers.at(0);
  record.upper_layers.assign(layers.begin() + 1, layers.end());
}

// One SHA-256 for the whole stack.
inline std::string image_digest(const LayerDigests& layers) {
  return layers.size() == 1 ? layers[0] : sha256(join(layers, "\n"));
}

}  // namespace airlock
