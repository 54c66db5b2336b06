#include "node/engines/qemu/command_line.h"

#include "base/os/arch.h"
#include "wire/machine_layout.h"

namespace airlock::vm::qemu {
namespace {

// With one IOAPIC the machine has eight MMIO slots, and the network takes two. More drives go on a PCI bus.
constexpr size_t kMmioDrivesWithKvm = 6;
constexpr std::string_view kMmioDrive = "virtio-blk-device";
// It interrupts through the IOAPIC, as the others do. With MSI-X, a guest under nested KVM waited for ever
// for its first request.
constexpr std::string_view kPciDrive = "virtio-blk-pci,vectors=0";

bool has_pci(const Setup& setup, const Hardware& hardware) {
  return setup.kvm && hardware.drives.size() > kMmioDrivesWithKvm;
}

void add(wire::StartVmm& command, std::initializer_list<std::string> words) {
  command.arguments.insert(command.arguments.end(), words);
}

wire::StartVmm common_command(const Setup& setup, const Hardware& hardware) {
  const Installation& qemu = setup.qemu;
  const MachineSize size = hardware.size;
  wire::StartVmm command{.program = qemu.program,
                         .read_only = {file::kMemory},
                         .host_data = {qemu.firmware.parent_path()},
                         .kvm = setup.kvm};
  const std::string cpu = setup.kvm ? std::string(arch::kQemuKvmCpu)
                                    : setup.emulated_cpu.value_or(std::string(arch::kQemuEmulatedCpu));
  add(command, {"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio"});
  add(command, {"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"});
  add(command, {"-chardev", "socket,id=qmp,fd=3,server=on,wait=off", "-mon", "qmp,mode=control"});
  // A second monitor, for the shim, which learns there of writes that have failed.
  add(command, {"-chardev", "socket,id=events,fd=4", "-mon", "events,mode=control"});
  command.disk.reports_by_qmp = true;
  add(command, {"-machine", fmt::format("{}{}{},memory-backend=ram,suppress-vmdesc=on", arch::kQemuMachine,
                                        setup.kvm ? arch::kQemuKvmMachineOptions : "",
                                        has_pci(setup, hardware) ? ",pcie=on" : "")});
  add(command, {"-L", qemu.firmware.parent_path(), "-bios", qemu.firmware});
  add(command, {"-accel", setup.kvm ? "kvm" : "tcg,tb-size=256", "-cpu", cpu});
  add(command, {"-smp", std::to_string(size.cpus), "-m", fmt::format("{}M", size.memory_mib)});
  // A private mapping of a file opened read-only: siblings share every page that they have not written.
  add(command,
      {"-object", fmt::format("memory-backend-file,id=ram,size={}M,mem-path={},share=off,readonly=on,rom=off",
                              size.memory_mib, jailed(file::kMemory))});
  // State that was saved without RAM has neither of these sections.
  add(command,
      {"-global", "migration.send-configuration=off", "-global", "migration.store-global-state=off"});
  add(command, {"-global", "virtio-mmio.force-legacy=false"});

  for (size_t i = 0; i < hardware.drives.size(); ++i) {
    const std::string& name = hardware.drives[i].file;
    const std::string access =
        hardware.drives[i].writable
            ? fmt::format("cache=writeback,discard=unmap,werror=report,throttling.bps-total={}",
                          setup.limits.disk_mib_per_second << 20)
            : "readonly=on";
    // By default a restore empties the host's page cache of each drive, which other guests share.
    add(command,
        {"-drive", fmt::format("id={},file={},format=raw,if=none,file.locking=off,file.drop-cache=off,{}",
                               name, jailed(name), access)});
    const bool is_on_pci = has_pci(setup, hardware) && i >= kMmioDrivesWithKvm;
    add(command,
        {"-device", fmt::format("{0},drive={1},serial={1}", is_on_pci ? kPciDrive : kMmioDrive, name)});
  }
  for (const auto& link : {wire::kEgressLink, wire::kControlLink}) {
    add(command, {"-netdev", fmt::format("tap,id={0},ifname={0},script=no,downscript=no", link.tap)});
    add(command, {"-device", fmt::format("virtio-net-device,netdev={},mac={},guest_announce=off", link.tap,
                                         link.guest_mac)});
  }
  return command;
}

}  // namespace

wire::StartVmm boot_command(const Setup& setup, const Hardware& hardware, uint64_t cycle_counter_khz) {
  wire::StartVmm command = common_command(setup, hardware);
  command.read_only.insert(command.read_only.end(), {file::kKernel, file::kInitramfs});
  std::string arguments = kernel_arguments(hardware.drives, has_pci(setup, hardware), arch::kQemuReboot);
  // An emulated guest reads the host's counter, and calibrating that against emulated timers can hang.
  if (!setup.kvm)
    arguments += fmt::format(" tsc_early_khz={} tsc=reliable no_timer_check", cycle_counter_khz);
  add(command, {"-kernel", jailed(file::kKernel), "-initrd", jailed(file::kInitramfs), "-append", arguments});
  return command;
}

wire::StartVmm restore_command(const Setup& setup, const Hardware& hardware) {
  wire::StartVmm command = common_command(setup, hardware);
  command.read_only.emplace_back(file::kState);
  add(command, {"-S", "-incoming", "defer"});
  return command;
}

}  // namespace airlock::vm::qemu
