// Keeps the secrets in a process's memory from being written to a swap device.
#pragma once

namespace airlock {

// On a host that has swap, this lifts the limit on locked memory, if it may, and then calls the next
// function. Child processes inherit the limit.
void keep_memory_out_of_swap();
// Does nothing unless locked memory is unlimited, since an allocation past the limit would fail.
void lock_memory_if_unlimited();

}  // namespace airlock
