#pragma once

#include "node/vm/machine.h"

namespace airlock::vm::firecracker {

inline constexpr std::string_view kEngineName = "firecracker";

// Asks the program, and so blocks. Throws if it is not Firecracker, or is too old.
std::string version_of(const Path& program);

// Throws for a release before 1.16.1, which can corrupt what it saves.
void require_supported(std::string_view version);
// CVE-2026-122192: when a guest gives memory back through its balloon, these releases map fresh memory over
// it. If that fails, the guest can get at the VMM's own memory. So their new guests get no balloon, and for a
// guest that was saved with one the jail refuses that mapping, which then changes nothing.
bool has_balloon_flaw(std::string_view version);

std::unique_ptr<Engine> make_engine(Path program, std::string version, RateLimits limits);

}  // namespace airlock::vm::firecracker
