// The seam between Airlock and a VMM.
#pragma once

#include <memory>
#include <string>

#include "model/size.h"
#include "model/volume.h"
#include "node/vm/shim.h"
#include "wire/agent.h"
#include "wire/machine_layout.h"

namespace airlock::vm {

// For each sandbox, where 0 is no limit.
struct RateLimits {
  uint64_t disk_mib_per_second = 0;
  uint64_t network_mib_per_second = 0;
};

// The files of a machine's folder, and of a snapshot's. Only those of writable drives are ever written to;
// the others are hard links.
namespace file {
inline constexpr const char* kKernel = "kernel";
inline constexpr const char* kInitramfs = "initramfs";
inline constexpr const char* kModules = wire::kModulesDrive;
inline constexpr const char* kDisk = wire::kDiskDrive;
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kState = "state";
}  // namespace file

// A block device of a guest, which knows it by the name of its file.
struct Drive {
  std::string file;  // In the machine's folder.
  bool writable = false;
  bool is_for_volume = false;
  uint64_t volume_mib = 0;
};

// Saved state loads only into the hardware that it was saved from.
struct Hardware {
  MachineSize size;
  std::vector<Drive> drives;
};

// The layers of the image, the kernel's modules, the guest's own disk and its volumes.
std::vector<Drive> drives_for(size_t layers, const VolumeMounts& volumes);

// Where a capture goes, and whether it has the guest's volumes too.
struct CaptureTarget {
  Path folder;
  bool with_volumes = false;
  bool guest_resumes = false;  // Then a short pause is worth more than the host's memory.
  wire::PageMap page_map;      // Without one, the guest's free pages are saved too.
};

// One VMM, which its shim starts in a jail. Only one operation may be in flight.
class Machine {
 public:
  Machine(Shim& shim, Hardware hardware) : shim_(shim), hardware_(std::move(hardware)) {}
  virtual ~Machine() = default;

  // Both return once the guest's CPU runs. A restore needs the memory and state files too.
  virtual Task<> boot() = 0;
  virtual Task<> restore() = 0;
  // For a spare shim, whose folder has no files yet: makes the jail in which a restore of this hardware will
  // run. Another Machine may then make that restore.
  virtual Task<> prepare_restore() = 0;
  // Both are safe to repeat.
  virtual Task<> pause() = 0;
  virtual Task<> resume() = 0;

  // A capture fills an empty folder with all the files above, none of which the VMM has ever had open for
  // writing. It has three steps, and the guest must be paused for the second alone.
  Task<> begin_capture(CaptureTarget target);
  Task<> capture_paused(CaptureTarget target);
  Task<> end_capture(CaptureTarget target);
  // Frees what a capture that failed, or whose daemon died, has left in the machine's folder.
  Task<> clear_failed_capture();
  // The most new disk that a capture could take.
  Task<uint64_t> capture_bytes(CaptureTarget target, bool reflinks);

 protected:
  // A file of the machine's folder that an engine may use during a capture.
  static constexpr const char* kCaptureDraft = "capture-draft";

  // The part of a capture that can be done while the guest runs.
  virtual Task<> prepare_capture(const CaptureTarget& target) = 0;
  // Saves memory, and has the VMM write the state file to its output folder. The guest is paused.
  virtual Task<> save(const CaptureTarget& target) = 0;
  // The part that can wait until the guest runs again. It blocks.
  virtual void finish_capture(const CaptureTarget&) {}
  // Frees what it holds for a capture that will not be finished.
  virtual void abandon_capture() {}
  // The most new disk that the memory of a capture could take. It blocks.
  virtual uint64_t memory_to_write(uint64_t dirty_bytes, bool reflinks) const = 0;

  // Both add what every VMM is given, and its limits.
  Task<wire::VmmStarted> start_vmm(wire::StartVmm command, std::vector<Fd> descriptors);
  Task<> prepare_jail(wire::StartVmm command, std::vector<Fd> descriptors);

  Shim& shim() const { return shim_; }
  const Path& folder() const { return shim_.folder(); }
  const Hardware& hardware() const { return hardware_; }
  MachineSize size() const { return hardware_.size; }
  uint64_t memory_bytes() const { return size().memory_mib << 20; }
  // A file in the one folder that the VMM can write to. Nothing there is trusted.
  Path output(std::string_view name) const;
  // Publishes a copy of such a file.
  void take_from_vmm(std::string_view name, const Path& into, uint64_t max_bytes) const;

 private:
  Task<wire::StartVmm> complete(wire::StartVmm command, size_t descriptors);
  std::vector<Drive> drives_in(const CaptureTarget& target) const;

  Shim& shim_;
  Hardware hardware_;
};

// A VMM as installed on this host.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::string name() const = 0;
  virtual std::string version() const = 0;
  // Whether the CPU's own virtualisation separates guest and host.
  virtual bool uses_kvm() const = 0;
  // Whether it can limit the network's rate itself.
  virtual bool limits_network() const = 0;
  // Whether it is worth trying to load what this engine saved when it had `version`.
  virtual bool may_load(std::string_view version) const = 0;
  // The shim must outlive the machine. Its VMM may be running already.
  virtual std::unique_ptr<Machine> machine(Shim& shim, Hardware hardware) const = 0;
};

// What every engine tells the guest's kernel.
std::string kernel_arguments(const std::vector<Drive>& drives, bool has_pci, std::string_view more);
// Where the VMM sees a file of its machine's folder, and one of its output folder.
std::string jailed(std::string_view name);
std::string jailed_output(std::string_view name);

// Fills an empty folder with what restore() needs from a snapshot, but for the volumes.
void copy_snapshot(const Path& snapshot, const Path& folder, const std::vector<Drive>& drives);
// Makes an empty, sparse ext4 disk.
void create_disk(const Path& path, uint64_t size_mib);
// The same with a top folder that is empty, and that any account may write to.
void create_volume_disk(const Path& path, uint64_t size_mib);

}  // namespace airlock::vm
