// Large files that go between the daemon and a file or a pipe. `what` names one in messages, and a file of
// "-" is standard output or input.
#pragma once

#include "client/client.h"

namespace airlock::cli {

// A file is for its owner alone, and gets its name only once it is whole and on the disk.
void download_to(const std::string& file, std::string_view what,
                 const std::function<client::Response()>& request);
Fd open_source(const std::string& file, std::string_view what);

}  // namespace airlock::cli
