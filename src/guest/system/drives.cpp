#include "guest/system/drives.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

// Empty if the kernel's arguments do not list them.
std::vector<std::string> listed_names() {
  const std::string arguments = read_file("/proc/cmdline");
  for (const auto argument : split(trim(arguments), ' ')) {
    if (!argument.starts_with(wire::kDrivesArgument)) continue;
    const auto names = split(argument.substr(wire::kDrivesArgument.size()), ',');
    return {names.begin(), names.end()};
  }
  return {};
}

}  // namespace

Drives find_drives() {
  std::vector<Path> devices{fs::directory_iterator("/sys/block"), {}};
  std::erase_if(devices, [](const Path& device) { return !device.filename().native().starts_with("vd"); });
  std::ranges::sort(devices);
  const auto names = listed_names();
  Drives drives;
  for (size_t i = 0; i < devices.size(); ++i)
    drives[names.empty() ? read_file(devices[i] / "serial") : names.at(i)] = "/dev" / devices[i].filename();
  for (const std::string& name : {wire::layer_drive(0), {wire::kModulesDrive}, {wire::kDiskDrive}}) {
    if (!drives.contains(name)) fail(Code::internal, "the drive {} is missing", quote(name));
  }
  return drives;
}

}  // namespace airlock::guest
