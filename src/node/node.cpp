#include "node/node.h"

#include <thread>

#include "base/digest.h"
#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/random.h"
#include "node/egress.h"

namespace airlock::node {
namespace {

constexpr size_t kReplacementsAtOnce = 8;

// One start for each CPU is enough: while a start waits for the disk, the first commands of earlier starts
// use its CPU. There are at least two, so that one slow start does not hold up all others.
size_t starts_at_once() { return std::max(2U, std::thread::hardware_concurrency()); }

// The middle of three samples, since this thread may lose its CPU between the two clocks.
uint64_t measure_clock_mhz() {
  std::array<uint64_t, 3> samples{};
  for (uint64_t& sample : samples) {
    const auto begun = std::chrono::steady_clock::now();
    const uint64_t cycles = arch::cycle_counter();
    std::this_thread::sleep_for(10ms);
    sample = (arch::cycle_counter() - cycles) / ((std::chrono::steady_clock::now() - begun) / 1us);
  }
  std::ranges::sort(samples);
  return samples[1];
}

Task<> create_then(const Path& folder, const std::function<Task<>(Path)>& work) {
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_await work(folder);
}

Task<> start_then(Guest& guest, const LaunchSpec& launch_spec, const std::function<Task<>(Guest&)>& work) {
  co_await guest.start(launch_spec);
  co_await work(guest);
}

Task<> run_in(Path folder, Node& node, const LaunchSpec& launch_spec,
              const std::function<Task<>(Guest&)>& work) {
  // Its gateway is never configured, and so serves nothing.
  const auto guest = co_await node.prepare_guest(folder, launch_spec, "sandbox", "/dev/null");
  co_await finally(start_then(*guest, launch_spec, work),
                   guest->stop(Error(Code::unreachable, "its work is done")));
}

}  // namespace

Node::Node(store::Layout layout, Backend& backend, store::HostSettings& settings,
           store::ArtifactStore& artifacts, const NodeOptions& options, Certificate trusted_root,
           std::function<std::string()> trial_image)
    : layout_(std::move(layout)),
      backend_(backend),
      settings_(settings),
      artifacts_(artifacts),
      trusted_root_(std::move(trusted_root)),
      trial_image_(std::move(trial_image)),
      disk_(layout_),
      engines_(layout_, settings, backend, options.engine),
      shims_(backend, disk_, prepare_egress(layout_, options), options.shim_cgroup),
      start_queue_(starts_at_once()),
      wake_queue_(starts_at_once()),
      clock_mhz_(artifacts.is_shared() ? measure_clock_mhz() : 0) {}

MachineClass Node::machine_class(const vm::Engine& engine) const {
  const std::string cpu = engine.uses_kvm() ? arch::cpu_identity() + encode(arch::cpu_features())
                                            : engines_.options().emulated_cpu.value_or("");
  return {engine.name(), engine.version(), sha256(cpu).substr(0, 16), engine.uses_kvm() ? 0 : clock_mhz_};
}

std::string Node::boot_fingerprint() const {
  return sha256(
      join({AIRLOCK_VERSION, host_cpu(), encode(arch::cpu_features()), host_kernel(), backend_.agent_digest(),
            vm::kernel_arguments({}, /*has_pci=*/false, ""), trusted_root_.pem()},
           "\n"));
}

Task<> Node::recover() {
  co_await offload([&] { backend_.kill_orphans(); });
  co_await shims_.clear_subfolders(layout_.daemon_scratch());
}

void Node::lay_out(const LaunchSpec& launch_spec, const Path& folder) {
  lay_out_volumes(launch_spec, folder);
  const auto room = disk_.promise_clone_of(launch_spec.folder.value_or(folder) / vm::file::kDisk);
  if (launch_spec.how != StartedBy::boot)
    return vm::copy_snapshot(launch_spec.folder.value(), folder, launch_spec.drives());
  backend_.write_boot_files(layout_.kernels() / launch_spec.kernel, folder);
  for (size_t i = 0; i < launch_spec.layers.size(); ++i) {
    const std::string name = wire::layer_drive(i);
    share_file(launch_spec.folder ? *launch_spec.folder / name : artifacts_.get_layer(launch_spec.layers[i]),
               folder / name);
  }
  if (launch_spec.folder) {
    clone_file(*launch_spec.folder / vm::file::kDisk, folder / vm::file::kDisk);
  } else {
    backend_.create_disk(folder / vm::file::kDisk, launch_spec.size.disk_mib);
  }
}

Task<std::unique_ptr<Guest>> Node::prepare_guest(Path folder, const LaunchSpec& launch_spec,
                                                 std::string hostname, std::optional<Path> audit_file) {
  const uint64_t network_mib = network_mib_for(launch_spec);
  if (launch_spec.how == StartedBy::restore)
    shims_.expect_restore(*launch_spec.engine, {launch_spec.size, launch_spec.drives()});
  auto shim = audit_file ? co_await shims_.take_spare(folder, network_mib) : nullptr;
  // The files come first, since a copy can take longer than a shim waits for its VMM.
  const auto error = co_await attempt(offload_bulk([&] { lay_out(launch_spec, folder); }));
  // A spare shim may have died while it waited.
  if (shim && (error || !co_await try_to("use a spare shim", shim->claim(*audit_file))))
    co_await std::exchange(shim, nullptr)->stop();
  if (error) throw Error(*error);
  if (!shim) shim = co_await shims_.start(folder, network_mib, audit_file);
  co_return std::make_unique<Guest>(environment(), std::move(shim), launch_spec, hostname);
}

Task<std::unique_ptr<Guest>> Node::find_guest(Path folder, const SandboxRecord& sandbox) {
  auto shim = co_await shims_.find(folder);
  co_return shim ? std::make_unique<Guest>(environment(), std::move(shim), sandbox) : nullptr;
}

uint64_t Node::network_mib_for(const LaunchSpec& launch_spec) const {
  return launch_spec.engine->limits_network() ? 0 : engines_.options().limits.network_mib_per_second;
}

Task<InFlightCounter::Entry> Node::begin_shim_replacement() {
  while (shim_replacements_.count() >= kReplacementsAtOnce)
    co_await shim_replacements_.wait_for_one_to_leave();
  co_return shim_replacements_.enter();
}

Task<> Node::with_scratch_folder(std::function<Task<>(Path)> work) {
  const Path folder = layout_.daemon_scratch() / random_id();
  co_await finally(create_then(folder, work), offload_bulk([&] { remove_tree(folder); }));
}

Task<> Node::with_scratch_guest(LaunchSpec launch_spec, std::function<Task<>(Guest&)> work) {
  co_await with_scratch_folder(
      [&](Path folder) { return run_in(std::move(folder), *this, launch_spec, work); });
}

}  // namespace airlock::node
