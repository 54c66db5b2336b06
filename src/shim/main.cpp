#include <sys/resource.h>

#include "base/os/swap.h"
#include "shim/shim.h"

int main(int argc, char** argv) {
  using namespace airlock;
  if (argc != 2) {
    report("airlock-shim is started by the Airlock daemon, once for each sandbox");
    return 2;
  }
  try {
    // A core file of the gateway would hold secrets, and one of the VMM the guest's memory.
    const rlimit no_core{};
    check(::setrlimit(RLIMIT_CORE, &no_core), "turn off core files");
    keep_memory_out_of_swap();
    ignore_sigpipe();
    run_loop(shim::run(argv[1], Fd(wire::kShimListenerFd)));
    return 0;
  } catch (const std::exception& error) {
    report(std::string("airlock-shim: ") + error.what());
    return 1;
  }
}
