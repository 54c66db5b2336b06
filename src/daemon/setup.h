// The part of `airlock setup` that needs no daemon. It runs in the operator's own process, with their
// network.
#pragma once

#include "image/base_template.h"

namespace airlock::daemon {

using SetupOptions = image::BaseOptions;

void set_up(const Path& home, const SetupOptions& options,
            const std::function<void(std::string_view)>& progress);

}  // namespace airlock::daemon
