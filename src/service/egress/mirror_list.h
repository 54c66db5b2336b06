// Debian's cloud images give apt a file that lists mirrors, in place of a mirror's URL.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace airlock::service {

// The mirrors on the web that a URI of the host's apt stands for, the preferred one first. There are none for
// a scheme that a guest could not use, such as "file:". Blocks.
std::vector<std::string> web_mirrors_of(std::string_view uri);

}  // namespace airlock::service
