#include "node/vm/initramfs.h"

#include <memory>

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/os/files.h"
#include "node/vm/kernel.h"
#include "wire/machine_layout.h"

namespace airlock::vm {

void write_initramfs(std::string_view agent, const Path& kernel_folder, const Path& output) {
  const Fd file = open_file(output, O_WRONLY | O_CREAT | O_EXCL);
  const std::unique_ptr<archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                       archive_write_free);
  const auto verify = [&](la_ssize_t result) {
    if (result < 0) fail_system(archive_errno(writer.get()), "write the initramfs");
  };
  const auto add = [&](const Path& name, mode_t mode, std::string_view content) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), mode);
    archive_entry_set_nlink(entry.get(), 1);
    archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
    verify(archive_write_header(writer.get(), entry.get()));
    verify(archive_write_data(writer.get(), std::to_address(content.begin()), content.size()));
  };

  verify(archive_write_set_format_cpio_newc(writer.get()));
  verify(archive_write_open_fd(writer.get(), file.get()));
  add("init", S_IFREG | 0755, agent);
  add(wire::kBootModulesFolder, S_IFDIR | 0755, "");
  for (const auto& module : fs::directory_iterator(kernel_folder / kBootModules)) {
    add(wire::kBootModulesFolder / module.path().filename(), S_IFREG | 0644, read_file(module));
  }
  verify(archive_write_close(writer.get()));
  fs::permissions(output, fs::perms(0444));
}

}  // namespace airlock::vm
