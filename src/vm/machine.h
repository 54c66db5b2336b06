// The seam between Airlock and a VMM.
#pragma once

#include <memory>
#include <string>

#include "vm/shim.h"

namespace airlock::vm {

struct Size {
  uint32_t cpus = 0;
  uint64_t memory_mib = 0;
  uint64_t disk_mib = 0;
};
BOOST_DESCRIBE_STRUCT(Size, (), (cpus, memory_mib, disk_mib))

// The files of a machine's folder, and of a snapshot's. Only the disk is ever written to; the others are hard
// links.
namespace file {
inline constexpr const char* kKernel = "kernel";
inline constexpr const char* kInitramfs = "initramfs";
inline constexpr const char* kModules = "modules";
inline constexpr const char* kImage = "image";
inline constexpr const char* kDisk = "disk";
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kState = "state";
}  // namespace file

// One VMM, which its shim starts in a jail. Only one operation may be in flight.
class Machine {
 public:
  explicit Machine(Shim& shim) : shim_(shim) {}
  virtual ~Machine() = default;

  // Both return once the guest's CPU runs. A restore needs the memory and state files too.
  virtual Task<> boot() = 0;
  virtual Task<> restore() = 0;
  virtual Task<> pause() = 0;
  virtual Task<> resume() = 0;

  // Fills an empty folder with all the files above, none of which the VMM has ever had open for writing. The
  // guest is paused meanwhile, and goes on afterwards whether or not this succeeds.
  Task<> capture(Path into);

 protected:
  // The part of a capture that can be done while the guest runs.
  virtual Task<> prepare_capture(const Path& into) = 0;
  // Writes the memory and state files. The guest is paused.
  virtual Task<> save(const Path& into) = 0;

  Shim& shim() const { return shim_; }
  const Path& folder() const { return shim_.folder(); }
  // Publishes a copy of a file that the VMM wrote.
  static void take_from_vmm(const Path& from, const Path& to, uint64_t max_bytes);

 private:
  Task<> save_paused(const Path& into);
  Shim& shim_;
};

// A VMM as installed on this host.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string name() const = 0;
  virtual std::string version() const = 0;
  // Whether the CPU's own virtualisation separates guest and host.
  virtual bool uses_kvm() const = 0;
  // The shim must outlive the machine. Its VMM may be running already.
  virtual std::unique_ptr<Machine> machine(Shim& shim, Size size) const = 0;
};

// What every engine tells the guest's kernel.
std::string kernel_arguments();

// Fills an empty folder with what restore() needs from a snapshot.
void copy_snapshot(const Path& snapshot, const Path& folder);
// Makes an empty, sparse ext4 disk.
void create_disk(const Path& path, uint64_t size_mib);

}  // namespace airlock::vm
