// `airlock serve`.
#pragma once

#include "admin/settings.h"
#include "node/real_backend.h"

namespace airlock::admin {

// Runs until it is told to stop. Sandboxes go on after that.
void serve(Settings settings,
           const std::function<std::unique_ptr<node::Backend>()>& make_backend = node::make_real_backend);

}  // namespace airlock::admin
