// A file's mode as chmod(1) takes it: in octal, or in symbols such as "a+rX,go-w". No umask applies.
#pragma once

#include <string_view>

#include <sys/types.h>

namespace airlock {

// `mode` has the file's type too, and so has the result. Throws invalid_request.
mode_t changed_mode(mode_t mode, std::string_view change);

}  // namespace airlock
