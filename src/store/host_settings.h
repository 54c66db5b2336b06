// Facts about this host, which belong to no project: its kernel, its Firecracker, its trial boots. Calls
// block.
#pragma once

#include <optional>
#include <string>

namespace airlock::store {

class HostSettings {
 public:
  virtual ~HostSettings() = default;
  virtual std::optional<std::string> host_setting(const std::string& name) = 0;
  virtual void set_host_setting(const std::string& name, const std::string& value) = 0;
};

}  // namespace airlock::store
