#pragma once

#include "guest/system/boot.h"
#include "wire/agent.h"

namespace airlock::guest {

bool is_file_call(const wire::Call& call);

// Answers a file call in a child process, which may block on the disk and take on the caller's account. The
// child gets its own copy of `socket`.
void start_file_worker(const wire::Call& call, int socket, const Layers& layers);

}  // namespace airlock::guest
