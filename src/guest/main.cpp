#include <sys/reboot.h>
#include <unistd.h>

#include "guest/agent.h"
#include "guest/system/boot.h"
#include "guest/system/modules.h"
#include "guest/system/network.h"
#include "guest/system/system_setup.h"

int main(int argc, char** argv) {
  using namespace airlock;
  if (argc == 4 && std::string_view(argv[0]) == guest::kOwnModprobe)
    return guest::if_possible([&] { guest::load_module(argv[3]); }) ? 0 : 1;
  // It mounts over the root and sets the clock. In a container it would be PID 1 too, but not on an
  // initramfs.
  if (::getpid() != 1 || !guest::root_is_initramfs()) {
    report("airlock-guest is the init process of a sandbox, and runs nowhere else");
    return 2;
  }
  try {
    guest::Layers layers = guest::boot();
    guest::set_up_system();
    run_loop(guest::serve(layers, guest::start_network()));
  } catch (const std::exception& error) {
    report(std::string("airlock-guest: ") + error.what());
  }
  ::sync();
  return ::reboot(RB_AUTOBOOT);
}
