#include <sys/prctl.h>

#include "gateway/gateway.h"

int main() {
  using namespace airlock;
  try {
    // Other processes of the same user must not be able to read the secrets out of our memory.
    check(::prctl(PR_SET_DUMPABLE, 0), "protect the gateway's memory");
    ignore_sigpipe();
    run_loop(gateway::run());
    return 0;
  } catch (const std::exception& error) {
    report(std::string("airlock-gateway: ") + error.what());
    return 1;
  }
}
