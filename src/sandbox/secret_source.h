#pragma once

#include "base/async.h"
#include "store/records.h"

namespace airlock::sandbox {

// Reads the file or runs the command, and returns a value that can be stored. An error repeats nothing of
// what either gave.
Task<std::string> read_secret_source(store::SecretSource source);

}  // namespace airlock::sandbox
