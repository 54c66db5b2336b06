#include "node/vm/kernel.h"

#include <algorithm>
#include <cstring>

#include <archive.h>

#include "base/os/arch.h"
#include "base/os/files.h"
#include "node/vm/machine.h"
#include "wire/machine_layout.h"

namespace airlock::vm {
namespace {

// Fixed, so that the same modules give the same file.
constexpr std::string_view kModulesUuid = "a1410c00-0000-4000-8000-000000000001";

std::string decompress(std::string_view packed) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_filter_xz(reader.get());
  archive_read_support_filter_zstd(reader.get());
  archive_read_support_format_raw(reader.get());
  archive_entry* entry = nullptr;
  la_ssize_t count = archive_read_open_memory(reader.get(), std::to_address(packed.begin()), packed.size());
  if (count == ARCHIVE_OK) count = archive_read_next_header(reader.get(), &entry);
  std::string bytes;
  std::vector<char> buffer(size_t{1} << 20);
  while (count >= 0 && (count = archive_read_data(reader.get(), buffer.data(), buffer.size())) > 0)
    bytes.append(buffer.data(), count);
  if (count < 0 || !bytes.starts_with("\177ELF"))
    fail(Code::internal, "a kernel file is damaged, or packed in an unknown way");
  return bytes;
}

// Unpacked here, once, because an emulated CPU would be slow at it on every boot.
void collect_boot_modules(const Path& root, const std::string& release, const Path& into) {
  const std::string plan = run_tool({"modprobe", "--config", "/dev/null", "--dirname", root, "--set-version",
                                     release, "--show-depends", "--all", "virtio_mmio", "virtio_blk",
                                     "virtio_net", "virtio_balloon", "erofs", "overlay", "tcp_diag"});
  fs::create_directory(into);
  std::vector<Path> seen;
  for (const auto line : split(plan, '\n')) {
    if (!line.starts_with("insmod ")) continue;
    const Path module = trim(line.substr(7));
    if (std::ranges::find(seen, module) != seen.end()) continue;
    seen.push_back(module);
    const std::string name(cut(module.filename().native(), '.').before);
    write_file(into / fmt::format("{:02}-{}.ko", seen.size(), name), decompress(read_file(module)));
  }
}

}  // namespace

std::string unpack_kernel(std::string_view bzimage) {
  using Header = arch::BootHeader;
  if (bzimage.size() < 4096 || bzimage.substr(Header::kMagic, 4) != "HdrS")
    fail(Code::internal, "the kernel is not a bzImage");
  const auto word = [&](size_t at) {
    uint32_t value = 0;
    std::memcpy(&value, bzimage.data() + at, sizeof value);
    return size_t{value};
  };
  const size_t start = ((word(Header::kSetupSectors) & 0xff) + 1) * 512 + word(Header::kPayloadOffset);
  const size_t length = word(Header::kPayloadLength);
  if (length < 4 || start + length > bzimage.size()) fail(Code::internal, "the kernel file is cut short");
  // The build appends the unpacked size, which is no part of the compressed stream.
  return decompress(bzimage.substr(start, length - 4));
}

std::string build_kernel_folder(const Path& package, const Path& folder) {
  // Newer packages keep their modules under /usr, where older module tools do not look.
  const Path root = fs::exists(package / "lib/modules") ? package : package / "usr";
  const Path modules = fs::directory_iterator(root / "lib/modules")->path();
  const std::string release = modules.filename();
  write_file(folder / file::kKernel, unpack_kernel(read_file(package / "boot" / ("vmlinuz-" + release))));

  run_tool({"depmod", "--basedir", root, release});
  collect_boot_modules(root, release, folder / kBootModules);
  for (const auto& entry : fs::recursive_directory_iterator(modules)) {
    if (!entry.is_symlink()) fs::permissions(entry, fs::perms(entry.is_directory() ? 0755 : 0644));
  }
  run_tool({"mkfs.erofs", "--quiet", "--all-root", fmt::format("-U{}", kModulesUuid), folder / file::kModules,
            modules});
  for (const char* name : {file::kKernel, file::kModules}) fs::permissions(folder / name, fs::perms(0444));
  return release;
}

}  // namespace airlock::vm
