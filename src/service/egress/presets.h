// The presets @apt, @pip and @npm. Each allows downloads from that package manager's mirrors, and nothing
// else.
#pragma once

#include <mutex>

#include "store/catalog/catalog.h"

namespace airlock::service {

// A shell script that asks the package managers on its own system. It takes their names, and prints a line of
// "TOOL ROLE URL" for each place that they use.
std::string_view registry_probe();

// Such lines for one of the host's own package managers. Blocks.
std::string probe_host(const std::string& tool);

// From such lines. It is empty if none is of this tool.
Preset preset_from(std::string_view name, std::string_view lines);

// The host's settings count, and never a guest's, which could name any host. For a tool that the host lacks,
// and for apt in any case, so do those that the base template had when it was built.
class Presets {
 public:
  explicit Presets(store::Catalog& catalog) : catalog_(catalog) {}

  // Blocks. The host's tools are asked once.
  Preset get(const std::string& name);

 private:
  store::Catalog& catalog_;
  std::mutex mutex_;
  std::map<std::string, std::string> host_lines_;
};

}  // namespace airlock::service
