// The Firecracker binaries in a state folder. A snapshot loads only in the Firecracker that made it, so each
// is kept under the name that snapshots record as their engine's version, and none is ever replaced. All of
// this blocks.
#pragma once

#include "store/host_settings.h"
#include "store/layout.h"

namespace airlock::node {

// Copies a binary in, unless it is there already, and returns its name, such as "1.16.1-382a02a869e4".
std::string keep_firecracker(const store::Layout& layout, const Path& program);

// The one that `airlock setup` installed.
std::optional<std::string> installed_firecracker(store::HostSettings& settings);
void install_firecracker(const store::Layout& layout, store::HostSettings& settings, const Path& program);

}  // namespace airlock::node
