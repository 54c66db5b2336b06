#pragma once

#include "vm/machine.h"

namespace airlock::vm::qemu {

struct Installation {
  Path program;
  Path firmware;
  std::string version;
  bool kvm = false;
};

// The folder where QEMU may write, and the descriptor on which it is given its control socket.
inline constexpr const char* kOutputFolder = "output";
inline constexpr int kQmpFd = 3;

// Saved state loads only into the same devices, so a boot and a restore differ in nothing else.
wire::StartVmm boot_command(const Installation& qemu, Size size, uint64_t cycle_counter_khz);
wire::StartVmm restore_command(const Installation& qemu, Size size);

}  // namespace airlock::vm::qemu
