#pragma once

#include "wire/agent.h"

namespace airlock::guest {

// From /proc/kcore, and the note in which the kernel describes itself to the tools that filter crash dumps
// (Documentation/admin-guide/kdump/vmcoreinfo.rst). The result holds for as long as that kernel runs.
wire::PageMap read_page_map();

}  // namespace airlock::guest
