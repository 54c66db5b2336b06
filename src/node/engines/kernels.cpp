#include "node/engines/kernels.h"

#include "base/digest.h"
#include "base/os/files.h"
#include "node/vm/kernel.h"
#include "node/vm/machine.h"

namespace airlock::node {
namespace {

constexpr const char* kKernelSetting = "kernel";

std::string publish_kernel(const store::Layout& layout, store::HostSettings& settings, const Path& draft,
                           const std::string& name) {
  if (!fs::exists(layout.kernels() / name)) publish_folder(draft, layout.kernels() / name);
  settings.set_host_setting(kKernelSetting, name);
  return name;
}

}  // namespace

std::optional<std::string> current_kernel(store::HostSettings& settings) {
  return settings.host_setting(kKernelSetting);
}

std::string install_kernel(const store::Layout& layout, store::HostSettings& settings,
                           const Path& unpacked_package) {
  const auto draft = OwnedFolder::temporary(layout.setup_scratch());
  const std::string release = vm::build_kernel_folder(unpacked_package, draft.path());
  return publish_kernel(layout, settings, draft.path(),
                        release + "-" + sha256_of_file(draft.path() / vm::file::kKernel).substr(0, 12));
}

std::string copy_kernel(const store::Layout& layout, store::HostSettings& settings,
                        const Path& kernel_folder) {
  const auto draft = OwnedFolder::temporary(layout.setup_scratch());
  for (const auto& entry : fs::recursive_directory_iterator(kernel_folder)) {
    const Path target = draft.path() / entry.path().lexically_relative(kernel_folder);
    if (entry.is_directory()) {
      fs::create_directory(target);
    } else {
      share_file(entry, target);
    }
  }
  return publish_kernel(layout, settings, draft.path(), kernel_folder.filename());
}

}  // namespace airlock::node
