// Finds the guest's block devices by the names that the host has given them.
#pragma once

#include <map>

#include "base/os/fd.h"

namespace airlock::guest {

// From a drive's name to its device.
using Drives = std::map<std::string, Path>;
Drives find_drives();

}  // namespace airlock::guest
