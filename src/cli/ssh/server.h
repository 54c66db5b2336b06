// An SSH server for one connection, on standard input and output. It asks for no password or key: whoever
// runs it has the daemon's socket or an API key already, and each channel is an ordinary call of the REST
// API.
#pragma once

#include "base/os/fd.h"

namespace airlock::cli::ssh_server {

// The login name that stands for the sandbox's own user.
inline constexpr const char* kDefaultLogin = "default";

// Makes the key if the file is missing. Returns its public half, as a known_hosts file has it after the
// host's name.
std::string provide_host_key(const Path& file);

// Returns when the client has gone.
void serve(const std::string& sandbox, const Path& host_key);

}  // namespace airlock::cli::ssh_server
