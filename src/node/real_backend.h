// Guests that are real virtual machines, in jails on this host.
#pragma once

#include "node/backend.h"

namespace airlock::node {

// Blocks. Throws if the programs that come with `airlock` are missing.
std::unique_ptr<Backend> make_real_backend();

// Starts a shim and its jailed gateway in an empty folder, and ends them. Throws what went wrong.
Task<wire::JailStrength> try_jail(Path folder);

}  // namespace airlock::node
