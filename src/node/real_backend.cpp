#include "node/real_backend.h"

#include <unistd.h>

#include "base/digest.h"
#include "base/os/files.h"
#include "node/engines/engines.h"
#include "node/engines/firecracker/firecracker.h"
#include "node/engines/firecrackers.h"
#include "node/engines/qemu/qemu.h"
#include "node/vm/initramfs.h"
#include "node/vm/orphans.h"
#include "node/vm/shim_process.h"

namespace airlock::node {
namespace {

void require_kvm_device() {
  if (::access("/dev/kvm", R_OK | W_OK) == 0) return;
  fail(Code::wrong_state, "{}",
       errno == ENOENT
           ? "this host has no /dev/kvm"
           : "this user may not open /dev/kvm: adding the user to the group kvm usually gives access");
}

class RealBackend final : public Backend {
 public:
  std::vector<InstalledEngine> find_engines(const store::Layout& layout, store::HostSettings& settings,
                                            const EngineOptions& options) override {
    std::vector<InstalledEngine> engines;
    const auto consider = [&](std::string_view name,
                              const std::function<std::unique_ptr<vm::Engine>()>& find) {
      InstalledEngine& candidate = engines.emplace_back(InstalledEngine{.name = std::string(name)});
      try {
        if (name != vm::qemu::kEmulatedName) require_kvm_device();
        candidate.engine = find();
      } catch (const Error& error) {
        candidate.obstacle = error.what();
      }
    };
    // A binary that the operator named must not be passed over in silence.
    const auto firecracker = options.firecracker ? keep_firecracker(layout, *options.firecracker)
                                                 : installed_firecracker(settings);
    consider(vm::firecracker::kEngineName, [&] {
      if (!firecracker) throw Error(Code::wrong_state, kNoFirecracker);
      vm::firecracker::require_supported(*firecracker);
      return vm::firecracker::make_engine(layout.firecracker(*firecracker), *firecracker, options.limits);
    });
    std::optional<vm::qemu::Installation> qemu;
    for (const bool kvm : {true, false}) {
      consider(kvm ? vm::qemu::kKvmName : vm::qemu::kEmulatedName, [&] {
        if (!qemu) qemu = vm::qemu::find_installation();
        return vm::qemu::make_engine({*qemu, kvm, options.emulated_cpu, options.limits});
      });
    }
    return engines;
  }

  Task<std::unique_ptr<vm::Shim>> spawn_shim(Path folder) override { return vm::ShimProcess::spawn(folder); }
  Task<std::unique_ptr<vm::Shim>> find_shim(Path folder) override { return vm::ShimProcess::find(folder); }
  void kill_orphans() override { vm::kill_orphaned_jails(); }
  Path gateway_program() override { return vm::companion_program("airlock-gateway"); }
  HostMemory measure_memory() const override { return HostMemory::measure(); }

  std::string agent_digest() override { return sha256(agent_); }
  void write_boot_files(const Path& kernel, const Path& folder) override {
    for (const char* name : {vm::file::kKernel, vm::file::kModules}) share_file(kernel / name, folder / name);
    vm::write_initramfs(agent_, kernel, folder / vm::file::kInitramfs);
  }
  void create_disk(const Path& file, uint64_t size_mib) override { vm::create_disk(file, size_mib); }
  void create_volume_disk(const Path& file, uint64_t size_mib) override {
    vm::create_volume_disk(file, size_mib);
  }

 private:
  // The program itself, so that an upgrade under a running daemon cannot mix versions.
  std::string agent_ = read_file(vm::companion_program("airlock-guest"));
};

Task<wire::JailStrength> start_gateway(vm::Shim& shim) {
  co_await shim.call(wire::Prepare{vm::companion_program("airlock-gateway"), {.roots_file = "/dev/null"}});
  co_await shim.call(wire::Configure{});
  co_return co_await shim.call(wire::DescribeJail{});
}

}  // namespace

std::unique_ptr<Backend> make_real_backend() { return std::make_unique<RealBackend>(); }

Task<wire::JailStrength> try_jail(Path folder) {
  const auto shim = co_await vm::ShimProcess::spawn(folder);
  wire::JailStrength strength;
  const auto error = co_await attempt(store_result(start_gateway(*shim), strength));
  co_await shim->stop();
  if (!error) co_return strength;
  const std::string log = read_file_if_present(folder / wire::kGatewayLogFile).value_or("");
  throw Error(error->code(), log.empty() ? error->what() : printable(trim(log)));
}

}  // namespace airlock::node
