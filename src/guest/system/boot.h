// From the initramfs to the sandbox's root: an overlay of the image's read-only layers and the sandbox's own
// disk.
#pragma once

#include <functional>
#include <vector>

#include "guest/system/drives.h"

namespace airlock::guest {

// What the root is made of. The root hides them all, so these are the only ways to them.
struct Layers {
  Fd overlay;  // Without what is mounted on it.
  Fd image;
  Fd upper;
  Fd disk;
  Fd names;  // A layer in memory, just above the image, with the files that hold the hostname.
  Drives drives;
};

// Reports a failure, and returns whether there was none. An image may have anything in a step's way, and
// should boot all the same.
bool if_possible(const std::function<void()>& step);

bool root_is_initramfs();
Layers boot();
// Where the agent has mounted something in the image's own folders.
std::vector<Path> own_mount_points();

// Makes the target if need be.
void mount_at(const Path& target, const char* type, const Path& source, unsigned long flags,
              const std::string& options = "");
// Makes a mount the root, and takes /dev, /proc and /sys along.
void switch_root(const Path& root);

}  // namespace airlock::guest
