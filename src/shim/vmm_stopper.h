// Keeps a VMM stopped with SIGSTOP for as long as anyone needs that.
#pragma once

#include <csignal>

#include "jail/jail.h"

namespace airlock::shim {

class VmmStopper {
 public:
  explicit VmmStopper(jail::Jail& vmm) : vmm_(vmm) {}

  [[nodiscard]] auto stop() {
    if (holders_++ == 0) vmm_.signal(SIGSTOP);
    return ScopeExit([this] {
      if (--holders_ == 0) vmm_.signal(SIGCONT);
    });
  }

 private:
  jail::Jail& vmm_;
  size_t holders_ = 0;
};

}  // namespace airlock::shim
