#include "guest/system/drives.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

std::vector<std::string> listed_names() {
  const std::string arguments = read_file("/proc/cmdline");
  for (const auto argument : split(trim(arguments), ' ')) {
    if (!argument.starts_with(wire::kDrivesArgument)) continue;
    const auto names = split(argument.substr(wire::kDrivesArgument.size()), ',');
    return {names.begin(), names.end()};
  }
  fail(Code::internal, "the kernel's arguments list no drives");
}

}  // namespace

Drives find_drives() {
  std::vector<Path> devices{fs::directory_iterator("/sys/block"), {}};
  std::erase_if(devices, [](const Path& device) { return !device.filename().native().starts_with("vd"); });
  std::ranges::sort(devices);
  const auto names = listed_names();
  Drives drives;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string serial = read_file(devices[i] / "serial");
    drives[std::ranges::count(names, serial) > 0 ? serial : names.at(i)] = "/dev" / devices[i].filename();
  }
  // Without its top layers an image would still boot, with the wrong files.
  for (const auto& name : names) {
    if (!drives.contains(name)) fail(Code::internal, "the drive {} is missing", quote(name));
  }
  return drives;
}

}  // namespace airlock::guest
