#include "node/engines/firecracker/firecracker.h"

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/units.h"
#include "base/version.h"
#include "node/engines/firecracker/api.h"
#include "node/vm/free_pages.h"
#include "wire/machine_layout.h"

namespace airlock::vm::firecracker {
namespace {

constexpr const char* kApiSocket = "api.sock";
// The guest's memory as it was when Firecracker last cleared its log of dirty pages. The VMM never sees this
// file. It is removed before that log is touched and put back only on success, so after any failure or crash
// it is missing, and the next capture is a full one.
constexpr const char* kCaptureBase = "capture-base";

json::object rate_limiter(uint64_t mib_per_second) {
  // Refilled in tenths, so that a pause does not earn a long burst.
  return {{"bandwidth", json::object{{"size", mib_per_second * kMiB / 10}, {"refill_time", 100}}}};
}

json::object cpu_without_virtualisation() {
  json::array leaves;
  for (const auto& [leaf, bit] : arch::kVirtualisationBits) {
    // An 'x' leaves a bit as it is. The highest bit comes first.
    std::string bitmap(32, 'x');
    bitmap[31 - bit] = '0';
    leaves.push_back(json::object{
        {"leaf", fmt::format("{:#x}", leaf)},
        {"subleaf", "0x0"},
        {"flags", 0},
        {"modifiers", json::array{json::object{{"register", "ecx"}, {"bitmap", "0b" + bitmap}}}}});
  }
  return {{"cpuid_modifiers", std::move(leaves)}};
}

class FirecrackerMachine final : public Machine {
 public:
  FirecrackerMachine(Shim& shim, Path program, bool balloon_is_safe, Hardware hardware, RateLimits limits)
      : Machine(shim, std::move(hardware)),
        program_(std::move(program)),
        balloon_is_safe_(balloon_is_safe),
        limits_(limits),
        api_(output(kApiSocket)) {}

  Task<> boot() override {
    co_await offload([&] { make_sparse_file(folder() / kCaptureBase, memory_bytes()); });
    co_await start({file::kKernel, file::kInitramfs});
    co_await api_.put(
        "/machine-config",
        {{"vcpu_count", size().cpus}, {"mem_size_mib", size().memory_mib}, {"track_dirty_pages", true}});
    co_await api_.put("/cpu-config", cpu_without_virtualisation());
    const std::string arguments =
        kernel_arguments(hardware().drives, /*has_pci=*/false, arch::kFirecrackerReboot);
    co_await api_.put("/boot-source", {{"kernel_image_path", jailed(file::kKernel)},
                                       {"initrd_path", jailed(file::kInitramfs)},
                                       {"boot_args", arguments}});
    for (const auto& [name, writable, is_for_volume, volume_mib] : hardware().drives) {
      // Only Writeback passes a guest's fsync on to the host's disk.
      co_await api_.put("/drives/" + name, {{"drive_id", name},
                                            {"path_on_host", jailed(name)},
                                            {"is_root_device", false},
                                            {"is_read_only", !writable},
                                            {"cache_type", writable ? "Writeback" : "Unsafe"}});
    }
    for (const auto& link : {wire::kEgressLink, wire::kControlLink}) {
      co_await api_.put(fmt::format("/network-interfaces/{}", link.tap),
                        {{"iface_id", link.tap}, {"host_dev_name", link.tap}, {"guest_mac", link.guest_mac}});
    }
    // The balloon is never inflated. It is there so that memory which the guest frees goes back to the host.
    if (balloon_is_safe_) {
      co_await api_.put("/balloon",
                        {{"amount_mib", 0}, {"deflate_on_oom", true}, {"free_page_reporting", true}});
    }
    co_await api_.put("/actions", {{"action_type", "InstanceStart"}});
    co_await limit_rates();
  }

  Task<> restore() override {
    co_await offload([&] { share_file(folder() / file::kMemory, folder() / kCaptureBase); });
    co_await start({file::kMemory, file::kState});
    const json::object memory{{"backend_type", "File"}, {"backend_path", jailed(file::kMemory)}};
    co_await api_.put(
        "/snapshot/load",
        {{"snapshot_path", jailed(file::kState)}, {"mem_backend", memory}, {"track_dirty_pages", true}});
    co_await limit_rates();
    co_await resume();
  }

  Task<> prepare_restore() override { return prepare_jail(command_with({file::kMemory, file::kState}), {}); }

  Task<> pause() override { return api_.patch("/vm", {{"state", "Paused"}}); }
  Task<> resume() override { return api_.patch("/vm", {{"state", "Resumed"}}); }

 private:
  wire::StartVmm command_with(std::vector<std::string> files) const {
    const bool restores = std::ranges::count(files, file::kMemory) > 0;
    wire::StartVmm command{.program = program_,
                           .arguments = {"--api-sock", jailed_output(kApiSocket), "--level", "Warn"},
                           .read_only = std::move(files),
                           .kvm = true};
    command.disk.failure_messages = {"Failed to execute Out virtio block request: FileEngine",
                                     "Failed to execute Flush virtio block request: FileEngine"};
    if (restores && !balloon_is_safe_) command.never_remap = jailed(file::kMemory);
    return command;
  }

  Task<> start(std::vector<std::string> files) {
    co_await start_vmm(command_with(std::move(files)), {});
    co_await api_.wait_until_listening();
  }

  // Always, since a snapshot remembers the limits that it was made under. A size of 0 lifts one.
  Task<> limit_rates() {
    for (const auto& [name, writable, is_for_volume, volume_mib] : hardware().drives) {
      if (writable)
        co_await api_.patch("/drives/" + name, {{"drive_id", name},
                                                {"rate_limiter", rate_limiter(limits_.disk_mib_per_second)}});
    }
    const json::object network = rate_limiter(limits_.network_mib_per_second);
    co_await api_.patch(
        fmt::format("/network-interfaces/{}", wire::kEgressLink.tap),
        {{"iface_id", wire::kEgressLink.tap}, {"rx_rate_limiter", network}, {"tx_rate_limiter", network}});
  }

  // Firecracker merges a Diff into a file that already has the memory's size.
  Task<> prepare_capture(const CaptureTarget&) override {
    diff_ = co_await offload_bulk([&] {
      const Path draft = folder() / kCaptureDraft;
      if (!fs::exists(folder() / kCaptureBase)) return false;
      // Prepared outside the VMM's folder, where it cannot swap the file for a link.
      clone_file(folder() / kCaptureBase, draft);
      sync_path(draft);
      fs::permissions(draft, fs::perms(0666));
      fs::rename(draft, output(file::kMemory));
      fs::remove(folder() / kCaptureBase);
      return true;
    });
  }

  Task<> save(const CaptureTarget&) override {
    return api_.put("/snapshot/create", {{"snapshot_type", diff_ ? "Diff" : "Full"},
                                         {"snapshot_path", jailed_output(file::kState)},
                                         {"mem_file_path", jailed_output(file::kMemory)}});
  }

  void finish_capture(const CaptureTarget& target) override {
    const Path& into = target.folder;
    take_from_vmm(file::kMemory, into, memory_bytes());
    if (fs::file_size(into / file::kMemory) != memory_bytes())
      fail(Code::bad_peer, "Firecracker wrote a memory file that is smaller than the guest's memory");
    // The next Diff has any of these pages that the guest writes to again.
    punch_out_free_pages(target.page_map, into / file::kMemory);
    share_file(into / file::kMemory, folder() / kCaptureBase);
  }

  // Pages that the guest wrote and has since given back are written too, so this can fall short.
  uint64_t memory_to_write(uint64_t dirty_bytes, bool reflinks) const override {
    const bool diff = fs::exists(folder() / kCaptureBase);
    const uint64_t written = diff ? dirty_bytes : memory_bytes();
    return reflinks ? written : 2 * (written + allocated_bytes(folder() / kCaptureBase));
  }

  Path program_;
  bool balloon_is_safe_;
  RateLimits limits_;
  Api api_;
  bool diff_ = false;
};

class FirecrackerEngine final : public Engine {
 public:
  FirecrackerEngine(Path program, std::string version, RateLimits limits)
      : program_(std::move(program)), version_(std::move(version)), limits_(limits) {}

  std::string name() const override { return std::string(kEngineName); }
  std::string version() const override { return version_; }
  // Any build of the same release.
  bool may_load(std::string_view saved) const override {
    return cut(saved, '-').before == cut(version_, '-').before;
  }
  bool uses_kvm() const override { return true; }
  bool limits_network() const override { return true; }
  std::unique_ptr<Machine> machine(Shim& shim, Hardware hardware) const override {
    return std::make_unique<FirecrackerMachine>(shim, program_, !has_balloon_flaw(version_),
                                                std::move(hardware), limits_);
  }

 private:
  Path program_;
  std::string version_;
  RateLimits limits_;
};

}  // namespace

std::string version_of(const Path& program) {
  constexpr std::string_view kBanner = "Firecracker v";
  const std::string output = run_tool({program, "--version"});
  const std::string_view line = trim(cut(output, '\n').before);
  if (!line.starts_with(kBanner) || !is_word(line.substr(kBanner.size()), ".-"))
    fail(Code::invalid_request, "{} is not Firecracker", program.native());
  std::string version(line.substr(kBanner.size()));
  require_supported(version);
  return version;
}

void require_supported(std::string_view version) {
  if (Version::of(version) < Version{1, 16, 1})
    fail(Code::wrong_state,
         "Firecracker {} is too old, and 1.16.1 or later is needed: airlock setup installs {}", version,
         arch::kFirecrackerVersion);
}

bool has_balloon_flaw(std::string_view version) { return Version::of(version) < Version{1, 16, 2}; }

std::unique_ptr<Engine> make_engine(Path program, std::string version, RateLimits limits) {
  return std::make_unique<FirecrackerEngine>(std::move(program), std::move(version), limits);
}

}  // namespace airlock::vm::firecracker
