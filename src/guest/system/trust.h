// Has the tools in the guest trust the gateway's certificates, also those that are installed later.
#pragma once

#include "base/os/fd.h"
#include "wire/agent.h"

namespace airlock::guest {

void install_trust(const wire::Resync& request);
// Whether install_trust() accounts for all that this file or folder differs by from the image's.
bool is_for_trust(const Path& path, const Path& root, const Path& image);

// For the tools that ignore the system's store of certificates.
StringMap trust_environment();

// A Java keystore (JKS) of the certificates in a PEM bundle, with the usual password.
std::string java_keystore(std::string_view bundle);

}  // namespace airlock::guest
