#include "node/engines/firecrackers.h"

#include "base/digest.h"
#include "base/os/files.h"
#include "node/engines/firecracker/firecracker.h"

namespace airlock::node {
namespace {

constexpr const char* kFirecrackerSetting = "firecracker";

}  // namespace

std::string keep_firecracker(const store::Layout& layout, const Path& program) {
  const std::string bytes = read_file(program);
  std::string name = vm::firecracker::version_of(fs::absolute(program)) + "-" + sha256(bytes).substr(0, 12);
  const Path kept = layout.firecracker(name);
  if (!fs::exists(kept)) {
    fs::create_directories(kept.parent_path());
    replace_file(kept, bytes, 0555);
  }
  return name;
}

std::optional<std::string> installed_firecracker(store::HostSettings& settings) {
  return settings.host_setting(kFirecrackerSetting);
}

void install_firecracker(const store::Layout& layout, store::HostSettings& settings, const Path& program) {
  settings.set_host_setting(kFirecrackerSetting, keep_firecracker(layout, program));
}

}  // namespace airlock::node
