// A Dockerfile's COPY and ADD, from one tree to another. No guest takes part, so an image needs no tools for
// it.
#pragma once

#include "imager/workspace.h"

namespace airlock::imager {

// Writes what it adds as a layer. That names each place as it really is, through no link.
wire::CopiedFiles copy_files(Workspace& workspace, const wire::CopyFiles& job, const ByteSink& sink);

}  // namespace airlock::imager
