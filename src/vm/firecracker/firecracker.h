#pragma once

#include "vm/machine.h"

namespace airlock::vm::firecracker {

inline constexpr std::string_view kEngineName = "firecracker";

// Asks the program, and so blocks. Throws if it is not Firecracker, or is too old.
std::string version_of(const Path& program);

std::unique_ptr<Engine> make_engine(Path program, std::string version, RateLimits limits);

}  // namespace airlock::vm::firecracker
