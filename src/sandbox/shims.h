// Starting a shim, or taking one that the Pool has started beforehand.
#pragma once

#include "vm/shim.h"

namespace airlock::sandbox {

struct Host;

// Each has its namespace and its gateway, and no sandbox yet.
struct SpareShims {
  void note_demand(uint64_t rate_mib);

  std::vector<std::unique_ptr<vm::Shim>> ready;
  uint64_t network_mib = 0;  // The limit that they all have.
  SteadyClock::time_point last_asked = SteadyClock::now() - std::chrono::days(1);
  Condition asked;
};

// With no audit file, it stands by: it can be claimed later, and until then it ends with the daemon.
Task<std::unique_ptr<vm::Shim>> start_shim(Host& host, Path folder, uint64_t network_mib,
                                           std::optional<Path> audit_file);
// One that stands by, and whose folder has taken the place of the empty `folder`. Null if there is none.
Task<std::unique_ptr<vm::Shim>> take_spare_shim(Host& host, Path folder, uint64_t network_mib);
// Ends it, and removes its folder.
Task<> discard_shim(vm::Shim& shim);

}  // namespace airlock::sandbox
