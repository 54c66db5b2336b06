#pragma once

#include "imager/workspace.h"

namespace airlock::imager {

// Checks the digests of the layers that it reads. Throws image_invalid, with the cause.
wire::WrittenImage convert_container_image(Workspace& workspace, const wire::ConvertImage& job,
                                           const Path& into);

}  // namespace airlock::imager
