// What host and guest agree on. Every guest has the same addresses, so a restore reconfigures nothing. Saved
// guests remember all of this: none of it can change.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace airlock::wire {

struct Link {
  std::string_view tap;
  std::string_view host_address;
  std::string_view host_mac;
  std::string_view guest_address;
  std::string_view guest_mac;
};

// From the range reserved for benchmarks, which neither company networks nor Docker use.
inline constexpr Link kEgressLink{"egress", "198.18.0.1", "02:a1:00:00:00:01", "198.18.0.2",
                                  "02:a1:00:00:00:02"};
inline constexpr Link kControlLink{"control", "198.18.1.1", "02:a1:00:00:01:01", "198.18.1.2",
                                   "02:a1:00:00:01:02"};
inline constexpr std::string_view kLinkNetmask = "255.255.255.252";
// What a name resolves to when it is not looked up, so that the guest connects and can be told why.
inline constexpr std::string_view kStandInAddress = "198.18.2.1";

inline constexpr uint16_t kAgentPort = 7000;

// The names of a guest's drives, which the kernel's argument kDrivesArgument lists with commas between. QEMU
// gives each drive its name as its serial number. Firecracker cannot, but keeps the drives in that order.
inline constexpr const char* kModulesDrive = "modules";
inline constexpr const char* kDiskDrive = "disk";
inline std::string layer_drive(size_t index) {
  return index == 0 ? "image" : "layer" + std::to_string(index);
}
inline std::string volume_drive(size_t index) { return "volume" + std::to_string(index); }
inline constexpr std::string_view kDrivesArgument = "airlock.drives=";

// The folder of the initramfs whose modules are loaded, in the order of their names.
inline constexpr std::string_view kBootModulesFolder = "modules";

}  // namespace airlock::wire
