#include "vm/machine.h"

#include "base/arch.h"
#include "base/files.h"
#include "base/units.h"

namespace airlock::vm {
namespace {

void share_boot_files(const Path& from, const Path& to) {
  for (const char* name : {file::kKernel, file::kInitramfs, file::kModules, file::kImage})
    share_file(from / name, to / name);
}

}  // namespace

Task<> Machine::capture(Path into) {
  co_await offload([&] {
    share_boot_files(folder(), into);
    // Cloning flushes the source, and that wait does not belong in the pause.
    sync_path(folder() / file::kDisk);
  });
  co_await prepare_capture(into);
  co_await finally(save_paused(into), resume());
  co_await offload([&] {
    // Readable by any uid, since each VMM has its own. The folders above keep other users out.
    for (const char* name : {file::kMemory, file::kState, file::kDisk})
      fs::permissions(into / name, fs::perms(0444));
  });
}

Task<> Machine::save_paused(const Path& into) {
  co_await pause();
  co_await save(into);
  co_await offload([&] { clone_file(folder() / file::kDisk, into / file::kDisk); });
}

void Machine::take_from_vmm(const Path& from, const Path& to, uint64_t max_bytes) {
  const Fd source = open_untrusted_file(from);
  if (fs::file_size(path_of(source.get())) > max_bytes)
    fail(Code::bad_peer, "the VMM wrote too large a file");
  clone_file(source.get(), to);
  fs::remove(from);
}

std::string kernel_arguments() {
  // Only errors go to the console, which is slow. The self-tests of ciphers would take seconds under
  // emulation.
  return fmt::format("{} quiet cryptomgr.notests", arch::kKernelArguments);
}

void copy_snapshot(const Path& snapshot, const Path& folder) {
  share_boot_files(snapshot, folder);
  for (const char* name : {file::kMemory, file::kState}) share_file(snapshot / name, folder / name);
  clone_file(snapshot / file::kDisk, folder / file::kDisk);
}

void create_disk(const Path& path, uint64_t size_mib) {
  make_sparse_file(path, size_mib * kMiB);
  // A hole reads as zeros already, so nothing needs initialising.
  run_tool({"mkfs.ext4", "-q", "-F", "-b", "4096", "-m", "0", "-O", "^resize_inode,sparse_super2", "-E",
            "lazy_itable_init=1,lazy_journal_init=1,nodiscard", path});
}

}  // namespace airlock::vm
