#include "node/engines/qemu/qemu.h"

#include <algorithm>
#include <mutex>

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/os/sockets.h"
#include "base/version.h"
#include "node/capacity.h"
#include "node/engines/qemu/command_line.h"
#include "node/engines/qemu/memory_capture.h"
#include "node/engines/qemu/qmp.h"

namespace airlock::vm::qemu {
namespace {

constexpr const char* kQmpSocket = "qmp.sock";
constexpr const char* kQmpSocketOfPreparedJail = "prepared-qmp.sock";

Task<uint64_t> measure_cycle_counter_khz() {
  struct Sample {
    SteadyClock::time_point time;
    uint64_t cycles;
  };
  // Being preempted between the two readings would skew the guest's clock for life, so keep the tightest of a
  // few.
  const auto sample = [] {
    Sample best{};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 16; ++i) {
      const uint64_t before = arch::cycle_counter();
      const auto time = SteadyClock::now();
      const uint64_t spread = arch::cycle_counter() - before;
      if (spread < tightest) best = {time, before + (spread / 2)};
      tightest = std::min(tightest, spread);
    }
    return best;
  };
  const Sample start = sample();
  co_await sleep_for(10ms);
  const Sample end = sample();
  co_return (end.cycles - start.cycles) * 1'000'000 / std::chrono::nanoseconds(end.time - start.time).count();
}

class QemuMachine final : public Machine {
 public:
  QemuMachine(Shim& shim, Setup setup, Hardware hardware)
      : Machine(shim, std::move(hardware)), setup_(std::move(setup)) {}

  Task<> boot() override {
    // A boot maps a file of zeros, so that its first capture works like any other.
    co_await offload([&] {
      make_sparse_file(folder() / file::kMemory, memory_bytes());
      fs::permissions(folder() / file::kMemory, fs::perms(0444));
    });
    co_await start(boot_command(setup_, hardware(), co_await measure_cycle_counter_khz()));
  }

  Task<> restore() override {
    co_await start(restore_command(setup_, hardware()));
    co_await execute("migrate-set-capabilities",
                     R"({"capabilities":[{"capability":"events","state":true}]})");
    co_await execute("migrate-incoming", fmt::format(R"({{"uri":"file:{}"}})", jailed(file::kState)));
    co_await qmp_->wait_for_migration();
    co_await resume();
  }

  Task<> prepare_restore() override {
    Fd listener = co_await offload([&] { return listen_unix(folder() / kQmpSocketOfPreparedJail); });
    co_await prepare_jail(restore_command(setup_, hardware()), wire::attach(std::move(listener)));
  }

  Task<> pause() override { return execute("stop"); }
  Task<> resume() override { return execute("cont"); }

 private:
  Task<> start(wire::StartVmm command) {
    Fd listener = co_await offload([&] { return listen_unix(folder() / kQmpSocket); });
    if ((co_await start_vmm(std::move(command), wire::attach(std::move(listener)))).in_prepared_jail)
      co_await offload([&] { fs::rename(folder() / kQmpSocketOfPreparedJail, folder() / kQmpSocket); });
    qmp_ = co_await Qmp::connect(folder() / kQmpSocket);
  }

  Task<> execute(std::string command, std::string arguments = "{}") {
    if (!qmp_) qmp_ = co_await Qmp::connect(folder() / kQmpSocket);
    co_await qmp_->execute(command, arguments);
  }

  Task<> prepare_capture(const CaptureTarget& target) override {
    auto files = co_await shim().fetch(wire::OpenVmmMemory{}, 3);
    co_await offload_bulk([&] {
      const Path base = folder() / file::kMemory;
      clone_file(base, target.folder / file::kMemory);
      // Each capture must see the memory that the others' buffers have taken.
      static std::mutex buffers_mutex;
      const std::scoped_lock lock(buffers_mutex);
      const uint64_t largest_buffer =
          target.guest_resumes ? (node::HostMemory::measure().available_mib << 20) / 4 : 0;
      capture_.emplace(VmmMemory({std::move(files[0]), std::move(files[1]), std::move(files[2])}, base),
                       target.page_map, open_file(target.folder / file::kMemory, O_WRONLY), largest_buffer);
    });
  }

  Task<> save(const CaptureTarget&) override {
    // Despite its name this needs no Xen. It is the one command that saves the devices without RAM.
    co_await execute("xen-save-devices-state",
                     fmt::format(R"({{"filename":"{}","live":false}})", jailed_output(file::kState)));
    co_await offload_bulk([&] { capture_.value().copy(); });
  }

  void finish_capture(const CaptureTarget&) override {
    capture_.value().write_buffer();
    capture_.reset();
  }
  void abandon_capture() override { capture_.reset(); }

  uint64_t memory_to_write(uint64_t dirty_bytes, bool reflinks) const override {
    return dirty_bytes + (reflinks ? 0 : allocated_bytes(folder() / file::kMemory));
  }

  Setup setup_;
  std::unique_ptr<Qmp> qmp_;
  std::optional<MemoryCapture> capture_;
};

constexpr std::string_view kCpuMark = " as ";

std::string_view cpu_model_in(std::string_view version) {
  return version.substr(std::min(version.find(kCpuMark), version.size()));
}

class QemuEngine final : public Engine {
 public:
  explicit QemuEngine(Setup setup) : setup_(std::move(setup)) {}

  std::string name() const override { return std::string(setup_.kvm ? kKvmName : kEmulatedName); }
  // Saved state loads only into the same model of CPU.
  std::string version() const override {
    return setup_.qemu.version +
           (!setup_.kvm && setup_.emulated_cpu ? std::string(kCpuMark) + *setup_.emulated_cpu : "");
  }
  // Other releases often do, and say so if not. Another model of CPU would load, and crash the guest later.
  bool may_load(std::string_view saved) const override {
    return cpu_model_in(saved) == cpu_model_in(version());
  }
  bool uses_kvm() const override { return setup_.kvm; }
  bool limits_network() const override { return false; }
  std::unique_ptr<Machine> machine(Shim& shim, Hardware hardware) const override {
    return std::make_unique<QemuMachine>(shim, setup_, std::move(hardware));
  }

 private:
  Setup setup_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Setup setup) { return std::make_unique<QemuEngine>(std::move(setup)); }

Installation find_installation() {
  constexpr std::string_view kFix = "install qemu-system-x86 (on Debian 12, from bookworm-backports)";
  const auto program = find_program(arch::kQemuProgram);
  if (!program) fail(Code::wrong_state, "QEMU is not installed: {}", kFix);
  Installation qemu{.program = fs::canonical(*program)};

  // "QEMU emulator version 10.0.2 (Debian ...)"
  const std::string banner = run_tool({*program, "--version"});
  const std::string_view line = cut(banner, '\n').before;
  qemu.version = line.substr(std::min(line.find_first_of("0123456789"), line.size()));
  // Older ones open the shared memory file for writing, which would let one VMM alter its siblings.
  if (Version::of(qemu.version) < Version{8, 2}) {
    fail(Code::wrong_state, "QEMU {} is too old, and 8.2 or later is needed: {}", qemu.version, kFix);
  }

  const std::string data_folders = run_tool({*program, "-L", "help"});
  for (const auto folder : split(trim(data_folders), '\n')) {
    const Path firmware = Path(folder) / arch::kQemuFirmware;
    if (qemu.firmware.empty() && fs::exists(firmware)) qemu.firmware = fs::canonical(firmware);
  }
  if (qemu.firmware.empty())
    fail(Code::wrong_state, "QEMU's {} is missing: install qemu-system-data", arch::kQemuFirmware);
  return qemu;
}

}  // namespace airlock::vm::qemu
