// Every fact about the CPU architecture. A port starts here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <cpuid.h>
#include <sys/syscall.h>

#if !defined(__x86_64__)
#error "Airlock runs on x86-64 only"
#endif

namespace airlock::arch {

inline constexpr std::string_view kName = "x86_64";
inline constexpr std::string_view kDebianName = "amd64";
inline constexpr size_t kPageSize = 4096;

// Both VMMs leave this range of a guest's physical addresses to devices. A memory file has no gap there.
inline constexpr uint64_t kDeviceGapStart = uint64_t{3} << 30;
inline constexpr uint64_t kDeviceGapEnd = uint64_t{4} << 30;

// Each level of the page tables translates nine bits of an address.
struct PageTable {
  static constexpr unsigned kIndexBits = 9;
  static constexpr unsigned kHugePageBits = 21;
  static constexpr uint64_t kPresent = 1;
  static constexpr uint64_t kHuge = 1 << 7;
  static constexpr uint64_t kAddressMask = 0x000f'ffff'ffff'f000;
};

// The official release that `airlock setup` installs, and the checksum of its archive.
inline constexpr std::string_view kFirecrackerVersion = "1.18.0";
inline constexpr std::string_view kFirecrackerSha256 =
    "1ac8eec866dd5eea14efecf6323e22b23eea24054545338a5b34bc5bca6623cd";

inline constexpr std::string_view kQemuProgram = "qemu-system-x86_64";
// QEMU's default firmware can leave the ACPI tables corrupt when there is an initramfs, hence qboot.
inline constexpr std::string_view kQemuMachine = "microvm,x-option-roms=off";
// By default the IOAPICs are QEMU's own. KVM then hands it the end of an interrupt later, and a capture
// between the two can leave that line dead after a restore.
inline constexpr std::string_view kQemuKvmMachineOptions = ",kernel-irqchip=on,ioapic2=off";
inline constexpr std::string_view kQemuFirmware = "qboot.rom";
// Without `arat` an idle guest ticks at 250 Hz.
inline constexpr std::string_view kQemuEmulatedCpu = "Nehalem,+arat,-spec-ctrl";

// KVM offers guests nested virtualisation by default. Its code has had escapes, and no snapshot holds its
// state.
inline constexpr std::string_view kQemuKvmCpu = "host,-vmx,-svm";
struct CpuidBit {
  uint32_t leaf;
  unsigned bit_of_ecx;
};
inline constexpr std::array<CpuidBit, 2> kVirtualisationBits{{{0x1, 5}, {0x80000001, 2}}};

// A panic reboots, which ends the VMM. There is no keyboard, and probing for one takes half a second.
// Firecracker saves none of the CPU's state for control-flow enforcement (CET), so a guest must not use that.
inline constexpr std::string_view kKernelArguments =
    "console=ttyS0 panic=-1 i8042.noaux i8042.nomux i8042.nopnp i8042.dumbkbd ibt=off nousershstk";

// The way to reset that each takes for a clean end: a triple fault, and the keyboard controller.
inline constexpr std::string_view kQemuReboot = "reboot=t";
inline constexpr std::string_view kFirecrackerReboot = "reboot=k";

// Offsets in a bzImage's setup header (the kernel's Documentation/arch/x86/boot.rst).
struct BootHeader {
  static constexpr size_t kSetupSectors = 0x1f1;
  static constexpr size_t kMagic = 0x202;
  static constexpr size_t kPayloadOffset = 0x248;
  static constexpr size_t kPayloadLength = 0x24c;
};

// The instruction sets that this CPU offers a guest, as words of bits. Snapshots store them, so words may be
// added at the end, and never moved.
inline std::vector<uint32_t> cpu_features() {
  struct Word {
    uint32_t leaf, subleaf, register_index;
    uint32_t
        mask;  // Leaves out what a guest is never given, or what the host's kernel and firmware can change.
  };
  constexpr std::array<Word, 8> kWords{{{1, 0, 2, 0x76d83203},
                                        {7, 0, 1, 0xfdaf0fa9},
                                        {7, 0, 2, 0x1a405f42},
                                        {7, 0, 3, 0x03c0410c},
                                        {7, 1, 0, 0x00a000bf},
                                        {0xd, 0, 0, 0x000602e7},
                                        {0xd, 1, 0, 0x0000000f},
                                        {0x80000001, 0, 2, 0x00210961}}};
  std::vector<uint32_t> features;
  for (const Word& word : kWords) {
    std::array<uint32_t, 4> registers{};
    __get_cpuid_count(word.leaf, word.subleaf, registers.data(), &registers[1], &registers[2], &registers[3]);
    features.push_back(registers.at(word.register_index) & word.mask);
  }
  return features;
}

// The CPU's vendor, family and model. Unlike its name, they do not depend on who sells or hosts it.
inline std::string cpu_identity() {
  std::array<uint32_t, 3> vendor{};
  std::array<uint32_t, 4> registers{};
  __get_cpuid(0, registers.data(), vendor.data(), &vendor[2], &vendor[1]);
  __get_cpuid(1, registers.data(), &registers[1], &registers[2], &registers[3]);
  const uint32_t signature = registers[0];
  const uint32_t family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  const uint32_t model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  return std::string(reinterpret_cast<const char*>(vendor.data()), sizeof vendor) + " family " +
         std::to_string(family) + " model " + std::to_string(model);
}

// It returns a negative error number, and leaves errno alone.
template <class A = long, class B = long, class C = long, class D = long>
long system_call(long number, A first = 0, B second = 0, C third = 0, D fourth = 0) {
  const auto word = []<class T>(T value) {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<long>(value);
    } else {
      return static_cast<long>(value);
    }
  };
  asm volatile("mov %4, %%r10; syscall"
               : "+a"(number)
               : "D"(word(first)), "S"(word(second)), "d"(word(third)), "r"(word(fourth))
               : "rcx", "r10", "r11", "memory");
  return number;
}

// clone3() with a new stack, for which libc has no wrapper. The new process calls `function`, which must not
// return.
inline long clone_and_call(const void* clone_arguments, size_t size, void (*function)(void*),
                           void* argument) {
  long result = SYS_clone3;
  asm volatile("syscall; test %%rax, %%rax; jnz 1f; mov %%rbx, %%rdi; call *%%rdx; ud2; 1:"
               : "+a"(result)
               : "D"(clone_arguments), "S"(size), "d"(function), "b"(argument)
               : "rcx", "r11", "memory", "cc");
  return result;
}

inline unsigned long long cycle_counter() { return __builtin_ia32_rdtsc(); }

}  // namespace airlock::arch
