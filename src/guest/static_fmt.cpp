// Distributions ship fmt only as a shared library. This emits, from its headers, the one function that we
// call.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace airlock::guest {

[[gnu::used]] std::string (*const kEmitVformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace airlock::guest
