// From the initramfs to the sandbox's root: an overlay of the read-only image and the sandbox's own disk.
#pragma once

#include "base/fd.h"

namespace airlock::guest {

// What the root is made of. The root hides all three, so these are the only ways to them.
struct Layers {
  Fd overlay;  // Without what is mounted on it.
  Fd image;
  Fd upper;
};

bool root_is_initramfs();
Layers boot();
// Where the kernel's modules are mounted.
Path modules_folder();

}  // namespace airlock::guest
