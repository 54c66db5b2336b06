#pragma once

#include "node/engines/qemu/qemu.h"

namespace airlock::vm::qemu {

// Both expect a listening control socket as descriptor 3. Saved state loads only into the same devices, so a
// boot and a restore differ in nothing else.
wire::StartVmm boot_command(const Setup& setup, const Hardware& hardware, uint64_t cycle_counter_khz);
wire::StartVmm restore_command(const Setup& setup, const Hardware& hardware);

}  // namespace airlock::vm::qemu
