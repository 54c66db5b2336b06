// A program that handles images, in a jail of the same kind as a VMM's.
#pragma once

#include "base/async/task.h"
#include "base/os/fd.h"
#include "wire/shim.h"

namespace airlock::shim {

// `streams` become its descriptors 0, 1 and 2. If this is cancelled, the program is killed.
Task<wire::ToolExit> run_tool_in_jail(Path folder, wire::RunTool request, std::vector<Fd> streams);

}  // namespace airlock::shim
