// The variables through which a guest's tools find its secrets. There is no I/O here.
#pragma once

#include "model/sandbox.h"

namespace airlock::service {

// What a secret adds beside its own variable `env`, as SecretBinding keeps it. `rules` are the binding's.
StringMap variables_for(const policy::StoredCredential& credential, const std::string& env,
                        const policy::Rules& rules);

// Where two secrets would set the same variable, the first does.
StringMap environment_of(const std::vector<SecretBinding>& bindings);

}  // namespace airlock::service
