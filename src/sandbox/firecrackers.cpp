#include "sandbox/firecrackers.h"

#include "base/digest.h"
#include "base/files.h"
#include "vm/firecracker/firecracker.h"

namespace airlock::sandbox {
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

std::optional<std::string> installed_firecracker(store::Catalog& catalog) {
  return catalog.host_setting(kFirecrackerSetting);
}

void install_firecracker(const store::Layout& layout, store::Catalog& catalog, const Path& program) {
  catalog.set_host_setting(kFirecrackerSetting, keep_firecracker(layout, program));
}

}  // namespace airlock::sandbox
