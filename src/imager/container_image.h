// Reads a container image as skopeo's "dir:" holds it: manifest.json, and each blob under its digest.
#pragma once

#include "imager/workspace.h"

namespace airlock::imager {

// Checks the platform and every digest, and applies the layers. Returns the settings for commands.
json::value unpack_container_image(Workspace& workspace, const Path& folder, Tree& tree);

}  // namespace airlock::imager
