#pragma once

#include "vm/machine.h"

namespace airlock::vm::qemu {

// Blocks while it examines the installed QEMU. Throws, with the fix, if there is none or it is too old.
std::unique_ptr<Engine> find_engine(bool kvm);

}  // namespace airlock::vm::qemu
