// Configures a network interface in the calling thread's network namespace.
#pragma once

#include <string>
#include <string_view>

#include <net/if.h>

#include "base/os/fd.h"

namespace airlock {

class Interface {
 public:
  explicit Interface(std::string name);

  void rename(const std::string& name);
  // `mac` is six hex pairs with colons.
  void set_mac(std::string_view mac);
  void set_address(std::string_view address, std::string_view netmask);
  void bring_up();
  void add_default_route(std::string_view router);
  // The interface loses its settings on the way.
  void move_to_namespace(int network_namespace);

  // A request that names this interface.
  ifreq request() const;

 private:
  std::string name_;
  Fd socket_;
};

}  // namespace airlock
