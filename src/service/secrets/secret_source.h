#pragma once

#include "base/async/task.h"
#include "model/secret.h"

namespace airlock::service {

// Reads the file or runs the command, and returns a value that can be stored. An error repeats nothing of
// what either gave.
Task<policy::StoredCredential> read_secret_source(SecretSource source, policy::SecretKind kind);

}  // namespace airlock::service
