// A backup of the whole state folder, taken while sandboxes run. It is a tar archive of a state folder in
// which each of them is suspended, with the catalog last, so that one which was cut off cannot pass for
// whole.
#pragma once

#include "sandbox/service.h"

namespace airlock::sandbox {

// It writes nothing until all has been gathered.
Task<> write_backup(Host& host, Service& service, Snapshots::AsyncSink sink);

// Fills a state folder that has no catalog yet. Blocks.
void restore_backup(const store::Layout& layout, int archive);

}  // namespace airlock::sandbox
