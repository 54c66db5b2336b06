// The root of a guest that builds a template. Each step gets a new overlay, over all earlier ones, so its
// upper folder holds just what that step has changed, and none of the files that the agent itself puts in a
// guest.
#pragma once

#include "archive/tar.h"
#include "guest/system/boot.h"
#include "wire/agent.h"

namespace airlock::guest {

class BuildLayers {
 public:
  explicit BuildLayers(Layers& layers)
      : layers_(layers),
        beneath_(fmt::format("upper:{}:{}", path_of(layers.names.get()).native(),
                             path_of(layers.image.get()).native())) {}
  // Changes the calling process's root.
  void begin(const wire::BeginLayer& request);
  // Takes the step's mounts away, with the places that were made for them.
  void end();

 private:
  void add_mount(const wire::StepMount& mount);

  std::vector<Path> mounts_;
  std::vector<Path> stubs_;
  Layers& layers_;
  std::string beneath_;  // From the disk's own top folder.
  int count_ = 0;
};

// Writes an overlay's upper folder as the layer of a container image. Blocks.
void pack_layer(const Path& upper, const ByteSink& sink);

}  // namespace airlock::guest
