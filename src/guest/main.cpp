#include <sys/reboot.h>
#include <unistd.h>

#include "guest/agent.h"
#include "guest/boot.h"
#include "guest/network.h"

int main() {
  using namespace airlock;
  // It mounts over the root and sets the clock. In a container it would be PID 1 too, but not on an
  // initramfs.
  if (::getpid() != 1 || !guest::root_is_initramfs()) {
    report("airlock-guest is the init process of a sandbox, and runs nowhere else");
    return 2;
  }
  try {
    guest::Layers layers = guest::boot();
    run_loop(guest::serve(layers, guest::start_network()));
  } catch (const std::exception& error) {
    report(std::string("airlock-guest: ") + error.what());
  }
  ::sync();
  return ::reboot(RB_AUTOBOOT);
}
