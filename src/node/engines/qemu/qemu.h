#pragma once

#include "node/vm/machine.h"

namespace airlock::vm::qemu {

inline constexpr std::string_view kKvmName = "qemu-kvm";
inline constexpr std::string_view kEmulatedName = "qemu-emulated";

struct Installation {
  Path program;
  Path firmware;
  std::string version;
};
// Blocks. Throws, with the fix, if there is no QEMU or it is too old.
Installation find_installation();

struct Setup {
  Installation qemu;
  bool kvm = false;
  std::optional<std::string> emulated_cpu;  // One of QEMU's models.
  RateLimits limits;
};
std::unique_ptr<Engine> make_engine(Setup setup);

}  // namespace airlock::vm::qemu
