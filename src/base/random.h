// Randomness from the kernel, and the ids made of it.
#pragma once

#include <string>
#include <string_view>

namespace airlock {

std::string random_bytes(size_t count);

// Lower-case letters and digits, five bits each.
std::string random_text(size_t length);

// 80 random bits after `prefix`. It is safe in a path, a URL and a DNS label.
inline std::string random_id(std::string_view prefix = {}) { return std::string(prefix) + random_text(16); }

}  // namespace airlock
