#include "node/vm/machine.h"

#include <algorithm>

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/units.h"

namespace airlock::vm {
namespace {

constexpr const char* kOutputFolder = "output";
constexpr uint64_t kMaxStateBytes = 64 * kMiB;
// What a VMM may use beside its guest's share: for devices, and for an emulator's translated code.
constexpr uint32_t kVmmCpuPercent = 50;
constexpr uint64_t kVmmMemoryBytes = 448 * kMiB;

void share_read_only_files(const Path& from, const Path& to, const std::vector<Drive>& drives) {
  for (const char* name : {file::kKernel, file::kInitramfs}) share_file(from / name, to / name);
  for (const Drive& drive : drives) {
    if (!drive.writable) share_file(from / drive.file, to / drive.file);
  }
}

std::vector<Drive> without_volumes(std::vector<Drive> drives) {
  std::erase_if(drives, std::mem_fn(&Drive::is_for_volume));
  return drives;
}

std::vector<std::string> writable_files(const std::vector<Drive>& drives) {
  std::vector<std::string> files;
  for (const Drive& drive : drives) {
    if (drive.writable) files.push_back(drive.file);
  }
  return files;
}

}  // namespace

std::vector<Drive> drives_for(size_t layers, const VolumeMounts& volumes) {
  std::vector<Drive> drives{
      {wire::layer_drive(0)}, {file::kModules}, {.file = file::kDisk, .writable = true}};
  for (size_t i = 1; i < layers; ++i) drives.push_back({wire::layer_drive(i)});
  for (size_t i = 0; i < volumes.size(); ++i)
    drives.push_back(
        {wire::volume_drive(i), !volumes[i].read_only, /*is_for_volume=*/true, volumes[i].size_mib});
  return drives;
}

std::vector<Drive> Machine::drives_in(const CaptureTarget& target) const {
  return target.with_volumes ? hardware_.drives : without_volumes(hardware_.drives);
}

Task<> Machine::begin_capture(CaptureTarget target) {
  co_await clear_failed_capture();
  co_await offload_bulk([&] {
    share_read_only_files(folder(), target.folder, drives_in(target));
    // Cloning flushes the source, and that wait does not belong in the pause.
    for (const auto& name : writable_files(drives_in(target))) sync_path(folder() / name);
  });
  co_await prepare_capture(target);
}

Task<> Machine::capture_paused(CaptureTarget target) {
  co_await save(target);
  co_await offload_bulk([&] {
    for (const auto& name : writable_files(drives_in(target)))
      clone_file(folder() / name, target.folder / name);
  });
}

Task<> Machine::end_capture(CaptureTarget target) {
  co_await offload_bulk([&] {
    take_from_vmm(file::kState, target.folder, kMaxStateBytes);
    finish_capture(target);
    // Readable by any uid, since each VMM has its own. The folders above keep other users out.
    auto names = writable_files(drives_in(target));
    names.insert(names.end(), {file::kMemory, file::kState});
    for (const auto& name : names) fs::permissions(target.folder / name, fs::perms(0444));
  });
}

Task<> Machine::clear_failed_capture() {
  co_await offload_bulk([&] {
    abandon_capture();
    for (const Path& leftover : {folder() / kCaptureDraft, output(file::kMemory), output(file::kState)})
      fs::remove(leftover);
  });
}

Task<uint64_t> Machine::capture_bytes(CaptureTarget target, bool reflinks) {
  const uint64_t dirty = std::min((co_await shim_.call(wire::MeasureVmm{})).private_bytes, memory_bytes());
  co_return co_await offload([&] {
    uint64_t bytes = memory_to_write(dirty, reflinks);
    for (const auto& name : writable_files(drives_in(target)))
      bytes += reflinks ? 0 : allocated_bytes(folder() / name);
    return bytes;
  });
}

Task<wire::StartVmm> Machine::complete(wire::StartVmm command, size_t descriptors) {
  co_await offload([&] { fs::create_directory(folder() / kOutputFolder); });
  for (const Drive& drive : hardware_.drives)
    (drive.writable ? command.writable : command.read_only).push_back(drive.file);
  command.writable.emplace_back(kOutputFolder);
  command.disk.file = file::kDisk;
  command.descriptors = descriptors;
  command.cpu_percent = (size().cpus * 100) + kVmmCpuPercent;
  command.memory_bytes = memory_bytes() + (memory_bytes() / 64) + kVmmMemoryBytes;
  command.file_bytes = std::max(memory_bytes(), size().disk_mib * kMiB);
  for (const Drive& drive : hardware_.drives) {
    if (!drive.is_for_volume || !drive.writable) continue;
    command.disk.volumes.push_back(drive.file);
    command.file_bytes = std::max(command.file_bytes, drive.volume_mib * kMiB);
  }
  co_return command;
}

Task<wire::VmmStarted> Machine::start_vmm(wire::StartVmm command, std::vector<Fd> descriptors) {
  const wire::StartVmm request = co_await complete(std::move(command), descriptors.size());
  co_return co_await shim_.call(request, std::move(descriptors));
}

Task<> Machine::prepare_jail(wire::StartVmm command, std::vector<Fd> descriptors) {
  const wire::PrepareJail request{co_await complete(std::move(command), descriptors.size())};
  co_await shim_.call(request, std::move(descriptors));
}

Path Machine::output(std::string_view name) const { return folder() / kOutputFolder / name; }

void Machine::take_from_vmm(std::string_view name, const Path& into, uint64_t max_bytes) const {
  const Fd source = open_untrusted_file(output(name));
  if (fs::file_size(path_of(source.get())) > max_bytes)
    fail(Code::bad_peer, "the VMM wrote too large a file");
  clone_file(source.get(), into / name);
  fs::remove(output(name));
}

std::string kernel_arguments(const std::vector<Drive>& drives, bool has_pci, std::string_view more) {
  std::vector<std::string> names;
  std::ranges::transform(drives, std::back_inserter(names), &Drive::file);
  // Only errors go to the console, which is slow. The self-tests of ciphers would take seconds under
  // emulation.
  return fmt::format("{}{} quiet cryptomgr.notests {}{} {}", arch::kKernelArguments,
                     has_pci ? "" : " pci=off", wire::kDrivesArgument, join(names, ","), more);
}

std::string jailed(std::string_view name) { return fmt::format("{}/{}", wire::kJailFolder, name); }

std::string jailed_output(std::string_view name) { return fmt::format("{}/{}", jailed(kOutputFolder), name); }

void copy_snapshot(const Path& snapshot, const Path& folder, const std::vector<Drive>& drives) {
  share_read_only_files(snapshot, folder, without_volumes(drives));
  for (const char* name : {file::kMemory, file::kState}) share_file(snapshot / name, folder / name);
  for (const auto& name : writable_files(without_volumes(drives))) clone_file(snapshot / name, folder / name);
}

void create_disk(const Path& path, uint64_t size_mib) {
  make_sparse_file(path, size_mib * kMiB);
  // A hole reads as zeros already, so nothing needs initialising.
  run_tool({"mkfs.ext4", "-q", "-F", "-b", "4096", "-m", "0", "-O", "^resize_inode,sparse_super2", "-E",
            "lazy_itable_init=1,lazy_journal_init=1,nodiscard", path});
}

void create_volume_disk(const Path& path, uint64_t size_mib) {
  create_disk(path, size_mib);
  // Some programs, such as PostgreSQL, refuse a folder that has lost+found in it.
  for (const char* request : {"rmdir lost+found", "set_inode_field / mode 040777"})
    run_tool({"debugfs", "-w", "-R", request, path});
}

}  // namespace airlock::vm
