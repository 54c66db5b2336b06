#include "shim/vmm_jail.h"

#include <algorithm>

#include <sys/prctl.h>

#include "base/os/files.h"
#include "base/os/sockets.h"

namespace airlock::shim {
namespace {

// QEMU has a thread for each CPU, and up to 64 for its disks.
constexpr uint32_t kMaxVmmTasks = 128;
// Firecracker has the kernel allocate its whole table of descriptors when it starts.
constexpr uint64_t kMaxVmmDescriptors = 2048;

jail::Mount mount_of(const std::string& name, const wire::StartVmm& request, const Path& folder) {
  return {folder / name, Path(wire::kJailFolder) / name, std::ranges::count(request.writable, name) > 0};
}

}  // namespace

VmmJail::VmmJail(const wire::StartVmm& request, const Path& folder, const jail::NetworkNamespace& network,
                 std::optional<uid_t> uid, wire::Channel& channel, Start start) {
  // The jail inherits this. An emulator asks for huge pages for its translated code, and an idle guest leaves
  // megabytes of them unused. With KVM they make a guest faster.
  check(::prctl(PR_SET_THP_DISABLE, request.kvm ? 0 : 1, 0, 0, 0), "choose the VMM's page size");
  Pipe console = make_pipe();
  jail::Spec spec{.name = fmt::format("airlock-{}-vmm", folder.filename().native()),
                  .limits = {request.cpu_percent, request.memory_bytes, kMaxVmmTasks, request.file_bytes,
                             kMaxVmmDescriptors},
                  .cgroup_ledger = folder / wire::kCgroupsFile,
                  .program = request.program,
                  .arguments = request.arguments,
                  .devices = {"/dev/net/tun"},
                  .fds = {-1, console.write.get(), console.write.get()},
                  .uid = uid,
                  .gates_writes = true,
                  .gates_remaps = request.never_remap.has_value()};
  if (request.kvm) spec.devices.emplace_back("/dev/kvm");
  for (const auto* names : {&request.read_only, &request.writable}) {
    for (const auto& name : *names) {
      const jail::Mount mount = mount_of(name, request, folder);
      if (start == Start::now || fs::is_directory(mount.source)) {
        spec.mounts.push_back(mount);
      } else {
        spec.late_targets.push_back(mount.target);
        late_names_.push_back(name);
      }
    }
  }
  for (const auto& path : request.host_data) spec.mounts.push_back({path, path});
  std::vector<Fd> passed;
  while (passed.size() < request.descriptors)
    spec.fds.push_back(passed.emplace_back(channel.take_descriptor()).get());
  auto [events, their_events] = make_socket_pair();
  if (request.disk.reports_by_qmp) spec.fds.push_back(their_events.get());

  jail_.emplace(spec, network);
  console_ = std::move(console.read);
  if (request.disk.reports_by_qmp) events_ = std::move(events);
  if (start == Start::later) prepared_for_ = encode(request);
}

bool VmmJail::start_if_prepared_for(const wire::StartVmm& request, const Path& folder,
                                    const jail::NetworkNamespace& network) {
  if (prepared_for_ != encode(request)) return false;
  std::vector<jail::Mount> mounts;
  mounts.reserve(late_names_.size());
  for (const auto& name : late_names_) mounts.push_back(mount_of(name, request, folder));
  try {
    jail().release(mounts, network);
    return true;
  } catch (const Error& error) {
    report(std::string("cannot use the prepared jail: ") + error.what());
    return false;
  }
}

}  // namespace airlock::shim
