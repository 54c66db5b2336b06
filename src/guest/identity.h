// What makes this guest itself, and not the snapshot that it came from.
#pragma once

#include "wire/agent.h"

namespace airlock::guest {

// Points the guest at the gateway for DNS, and has it trust the gateway's certificates.
void initialize(const wire::Initialize& request);
// Sets the clock and the hostname, and reseeds the kernel's random generator.
void take_identity(const wire::Awaken& request);

// For the tools that ignore the system's store of certificates.
StringMap trust_environment();

}  // namespace airlock::guest
