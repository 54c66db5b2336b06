// `airlock serve`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace airlock::daemon {

// As typed on the command line.
struct ServeOptions {
  std::optional<std::string> listen;
  std::optional<std::string> preview_url;
  std::vector<std::string> dns;
  std::vector<std::string> upstream_ca;
  std::vector<std::string> allow_private;
  std::optional<std::string> ceiling;
  std::optional<std::string> proxy;
  std::optional<std::string> no_proxy;
  bool proxy_any_host = false;
  std::optional<std::string> audit_retention;
  std::optional<std::string> engine;
  bool require_kvm = false;
  std::optional<std::string> emulated_cpu;
  std::optional<std::string> disk_rate;
  std::optional<std::string> network_rate;
  std::optional<std::string> max_image_size;
  uint32_t pool = 2;
};

// Runs until it is told to stop. Sandboxes go on after that.
void serve(const Path& home, const ServeOptions& options);

}  // namespace airlock::daemon
