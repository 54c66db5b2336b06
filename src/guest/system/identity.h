// What makes this guest itself, and not the snapshot that it came from.
#pragma once

#include "base/os/fd.h"
#include "wire/agent.h"

namespace airlock::guest {

// Fills a folder in memory that is to be a lower layer of the root. A restore then changes the hostname's
// files there, so a sandbox that only reads never writes to its disk. To commands they are ordinary files.
void fill_name_layer(const Path& layer, const Path& image);

// Sets the clock and reseeds the kernel's random generator. Where they differ from `last`, which is empty
// after a boot, it also sets the hostname and has the guest trust the gateway's certificates.
void take_identity(const wire::Resync& request, const wire::Resync& last, int random_device, int name_layer);

// Whether a file or folder differs from the image's only by what the agent wrote. `path` is absolute; `root`
// and `image` are where the two trees can be read.
bool is_agents_own(const Path& path, const Path& root, const Path& image);

}  // namespace airlock::guest
