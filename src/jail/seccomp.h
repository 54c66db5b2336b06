// System call filters. A refused call fails with EPERM.
#pragma once

#include "base/os/fd.h"

namespace airlock::jail {

struct SeccompOptions {
  bool may_connect = false;  // Over IPv4, within its network namespace.
  // A jail has one uid. This has a change of owner do nothing, instead of fail.
  bool ignores_chown = false;
};

// For bubblewrap to put on every jailed program: a file of BPF that takes away namespaces, mounts, tracing,
// new network sockets and the kernel's larger attack surfaces. VMMs add a tighter filter of their own.
Fd make_jail_filter(SeccompOptions seccomp_options);

// From here on, the calls with which the calling process and its descendants could take disk space wait for
// whoever holds the returned descriptor: see WriteGate. It is empty if an ancestor already listens to our
// calls, as some container runtimes do, since Linux allows only one listener.
//
// With `and_remaps`, so does each mmap() that puts fresh memory in the place of other memory. Without a
// listener those fail from the start, which only a statically linked program survives.
Fd listen_for_writes(bool and_remaps);

// From here on the calling process can only serve the sockets that it has or is sent: it cannot open a file,
// make or connect a socket, run a program or map code.
void confine_to_open_sockets();

}  // namespace airlock::jail
