#include "service/volumes/journal.h"

#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "service/templates/jailed.h"

namespace airlock::service {
namespace {

// From the kernel's Documentation/filesystems/ext4/super.rst. Numbers are little-endian.
constexpr off_t kSuperblockOffset = 1024;
constexpr size_t kMagicOffset = 0x38;
constexpr std::string_view kMagic = "\x53\xef";
constexpr size_t kIncompatibleFeaturesOffset = 0x60;
constexpr char kNeedsRecovery = 0x4;

constexpr const char* kJailedDisk = "/disk";
// e2fsck's status is 1 when it has mended something.
constexpr int kLastGoodStatus = 1;

}  // namespace

bool has_unfinished_journal(const Path& disk) {
  std::string block(128, '\0');
  check(::pread(open_file(disk, O_RDONLY).get(), block.data(), block.size(), kSuperblockOffset),
        "read a volume");
  return block.substr(kMagicOffset, kMagic.size()) == kMagic &&
         (block[kIncompatibleFeaturesOffset] & kNeedsRecovery) != 0;
}

Task<> replay_journal(Path disk, Path scratch) {
  wire::RunTool tool{.arguments = {"-p", "-E", "journal_only", kJailedDisk},
                     .env = {"EXT2FS_NO_MTAB_OK=1"},
                     .mounts = {{disk, kJailedDisk, true}}};
  const Fd nowhere = co_await offload([&] {
    const auto program = find_program("e2fsck");
    if (!program) fail(Code::wrong_state, "e2fsck is not installed: install the package e2fsprogs");
    tool.program = *program;
    tool.file_bytes = fs::file_size(disk);
    return open_file("/dev/null", O_WRONLY);
  });
  const ToolResult result =
      co_await with_timeout(10min, "e2fsck", run_jailed(scratch, tool, "", nowhere.get()));
  if (result.exit.code > kLastGoodStatus)
    fail(Code::file_error, "e2fsck exited with status {}: {}", result.exit.code, quote(trim(result.errors)));
}

}  // namespace airlock::service
