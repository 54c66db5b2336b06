#include "guest/system/modules.h"

#include <algorithm>
#include <set>

#include <fnmatch.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"

namespace airlock::guest {
namespace {

constexpr const char* kImagesModprobe = "/sbin/modprobe";
// MODULE_INIT_COMPRESSED_FILE, which Debian 12's headers lack.
constexpr int kCompressedFile = 4;

// A module's name may have '-' or '_'.
std::string normalized(std::string_view name) {
  std::string text(name);
  std::ranges::replace(text, '-', '_');
  return text;
}

// Each line is like "alias fs-xfs xfs".
std::set<std::string> modules_called(const char* name) {
  std::set<std::string> modules{normalized(name)};
  const std::string aliases = read_file(modules_folder() / "modules.alias");
  for (const auto line : split(aliases, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() == 3 && ::fnmatch(std::string(words[1]).c_str(), name, 0) == 0)
      modules.insert(normalized(words[2]));
  }
  return modules;
}

// An alias may stand for several drivers, of which only one suits this CPU.
bool insert(const Path& module) {
  const Fd file = open_file(modules_folder() / module, O_RDONLY);
  return ::syscall(SYS_finit_module, file.get(), "", module.extension() != ".ko" ? kCompressedFile : 0) ==
             0 ||
         errno == EEXIST;
}

}  // namespace

Path modules_folder() {
  utsname system{};
  ::uname(&system);
  return Path("/lib/modules") / system.release;
}

void load_module(const char* name) {
  // Where the image has kmod, its settings in /etc/modprobe.d count.
  if (fs::weakly_canonical(kImagesModprobe).filename() == "kmod")
    ::execl(kImagesModprobe, kImagesModprobe, "-q", "--", name, nullptr);

  const std::set<std::string> wanted = modules_called(name);
  const std::string dependencies = read_file(modules_folder() / "modules.dep");
  bool is_loaded = false;
  // Each line is a module's file, a colon, and all that it needs, in the reverse of the order of loading.
  for (const auto line : split(dependencies, '\n')) {
    const auto [file, needs] = cut(line, ':');
    if (!needs || !wanted.contains(normalized(cut(file.substr(file.rfind('/') + 1), '.').before))) continue;
    const auto needed = split(*needs, ' ');
    std::for_each(needed.rbegin(), needed.rend(), [](std::string_view each) {
      if (!each.empty()) insert(each);
    });
    is_loaded = insert(file) || is_loaded;
  }
  if (!is_loaded) fail(Code::file_not_found, "there is no module {} that can be loaded", quote(name));
}

}  // namespace airlock::guest
