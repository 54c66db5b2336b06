// A newer SDK may send fields that this release does not know. Most only tune something, and are ignored.
#pragma once

#include "base/json.h"

namespace airlock::server::e2b {

// Removes the fields at the top of `body` that `known` lacks, and returns their names. One that may ask for a
// restriction is left in, to be refused: the sandbox would be more open than its maker believes.
std::vector<std::string> drop_harmless_fields(json::value& body, const json::object& known);

}  // namespace airlock::server::e2b
