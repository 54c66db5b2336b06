#pragma once

#include "base/async/task.h"
#include "wire/agent.h"

namespace airlock::guest {

// It takes a moment, over which the CPUs' use is measured.
Task<wire::ResourceUse> measure_resources();

}  // namespace airlock::guest
