#include "vm/qemu/qemu.h"

#include <algorithm>

#include "base/arch.h"
#include "base/files.h"
#include "base/sockets.h"
#include "base/units.h"
#include "vm/qemu/command_line.h"
#include "vm/qemu/dirty_pages.h"
#include "vm/qemu/qmp.h"

namespace airlock::vm::qemu {
namespace {

constexpr const char* kQmpSocket = "qmp.sock";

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
  QemuMachine(Shim& shim, Installation qemu, Size size)
      : Machine(shim), qemu_(std::move(qemu)), size_(size) {}

  Task<> boot() override {
    // A boot maps a file of zeros, so that its first capture works like any other.
    co_await offload([&] {
      make_sparse_file(folder() / file::kMemory, size_.memory_mib * kMiB);
      fs::permissions(folder() / file::kMemory, fs::perms(0444));
    });
    co_await start(boot_command(qemu_, size_, co_await measure_cycle_counter_khz()));
  }

  Task<> restore() override {
    co_await start(restore_command(qemu_, size_));
    co_await execute("migrate-set-capabilities",
                     R"({"capabilities":[{"capability":"events","state":true}]})");
    co_await execute("migrate-incoming",
                     fmt::format(R"({{"uri":"file:{}/{}"}})", wire::kJailFolder, file::kState));
    co_await qmp_->wait_for_migration();
    co_await resume();
  }

  Task<> pause() override { return execute("stop"); }
  Task<> resume() override { return execute("cont"); }

 private:
  Task<> start(wire::StartVmm command) {
    Fd listener = co_await offload([&] {
      fs::create_directory(folder() / kOutputFolder);
      return listen_unix(folder() / kQmpSocket);
    });
    co_await shim().call(command, wire::attach(std::move(listener)));
    qmp_ = co_await Qmp::connect(folder() / kQmpSocket);
  }

  Task<> execute(std::string command, std::string arguments = "{}") {
    if (!qmp_) qmp_ = co_await Qmp::connect(folder() / kQmpSocket);
    co_await qmp_->execute(command, arguments);
  }

  Task<> prepare_capture(const Path& into) override {
    co_await offload([&] { clone_file(folder() / file::kMemory, into / file::kMemory); });
  }

  Task<> save(const Path& into) override {
    // Despite its name this needs no Xen. It is the one command that saves the devices without RAM.
    co_await execute("xen-save-devices-state", fmt::format(R"({{"filename":"{}/{}/{}","live":false}})",
                                                           wire::kJailFolder, kOutputFolder, file::kState));
    auto files = co_await shim().fetch(wire::OpenVmmMemory{}, 3);
    const ProcessMemory memory{std::move(files[0]), std::move(files[1]), std::move(files[2])};
    co_await offload([&] {
      take_from_vmm(folder() / kOutputFolder / file::kState, into / file::kState, 64 * kMiB);
      write_dirty_pages(memory, folder() / file::kMemory, open_file(into / file::kMemory, O_WRONLY).get());
    });
  }

  Installation qemu_;
  Size size_;
  std::unique_ptr<Qmp> qmp_;
};

class QemuEngine final : public Engine {
 public:
  explicit QemuEngine(Installation qemu) : qemu_(std::move(qemu)) {}

  std::string name() const override { return qemu_.kvm ? "qemu-kvm" : "qemu-emulated"; }
  std::string version() const override { return qemu_.version; }
  bool uses_kvm() const override { return qemu_.kvm; }
  std::unique_ptr<Machine> machine(Shim& shim, Size size) const override {
    return std::make_unique<QemuMachine>(shim, qemu_, size);
  }

 private:
  Installation qemu_;
};

}  // namespace

std::unique_ptr<Engine> find_engine(bool kvm) {
  constexpr std::string_view kFix = "install qemu-system-x86 (on Debian 12, from bookworm-backports)";
  const auto program = find_program(arch::kQemuProgram);
  if (!program) fail(Code::wrong_state, "QEMU is not installed: {}", kFix);
  Installation qemu{.program = fs::canonical(*program), .kvm = kvm};

  // "QEMU emulator version 10.0.2 (Debian ...)"
  const std::string banner = run_tool({*program, "--version"});
  const std::string_view line = cut(banner, '\n').before;
  qemu.version = line.substr(std::min(line.find_first_of("0123456789"), line.size()));
  const auto numbers = split(qemu.version, '.');
  const auto number = [&](size_t i) {
    return i < numbers.size() ? parse_integer<int>(numbers[i]).value_or(0) : 0;
  };
  // Older ones open the shared memory file for writing, which would let one VMM alter its siblings.
  if (std::pair(number(0), number(1)) < std::pair(8, 2)) {
    fail(Code::wrong_state, "QEMU {} is too old, and 8.2 or later is needed: {}", qemu.version, kFix);
  }

  const std::string data_folders = run_tool({*program, "-L", "help"});
  for (const auto folder : split(trim(data_folders), '\n')) {
    const Path firmware = Path(folder) / arch::kQemuFirmware;
    if (qemu.firmware.empty() && fs::exists(firmware)) qemu.firmware = fs::canonical(firmware);
  }
  if (qemu.firmware.empty())
    fail(Code::wrong_state, "QEMU's {} is missing: install qemu-system-data", arch::kQemuFirmware);
  return std::make_unique<QemuEngine>(std::move(qemu));
}

}  // namespace airlock::vm::qemu
