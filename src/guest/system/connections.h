// A restored guest remembers TCP connections whose other ends are gone. A program that waits on one would
// wait for ever, so they are aborted.
#pragma once

#include <string_view>

#include "base/os/fd.h"

namespace airlock::guest {

// For the calling thread's network namespace.
Fd open_connection_table();

// Aborts each connection from `own_address` to any other, except the socket `spared`. Those within the guest
// go on.
void abort_outside_connections(int table, std::string_view own_address, int spared);

}  // namespace airlock::guest
