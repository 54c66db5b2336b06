#include "guest/system/system_setup.h"

#include <array>

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/os/files.h"
#include "base/text.h"
#include "guest/system/boot.h"
#include "guest/system/modules.h"

namespace airlock::guest {
namespace {

using Pair = std::pair<const char*, const char*>;

constexpr auto kLinks = std::to_array<Pair>({{"/dev/fd", "/proc/self/fd"},
                                             {"/dev/stdin", "/proc/self/fd/0"},
                                             {"/dev/stdout", "/proc/self/fd/1"},
                                             {"/dev/stderr", "/proc/self/fd/2"},
                                             {"/dev/core", "/proc/kcore"},
                                             {"/dev/rtc", "rtc0"},
                                             {"/run/shm", "/dev/shm"},
                                             {"/etc/mtab", "../proc/self/mounts"}});

// Not securityfs: Docker would then find AppArmor, and refuse to run without its tools.
constexpr auto kKernelFilesystems = std::to_array<Pair>({{"/dev/mqueue", "mqueue"},
                                                         {"/dev/hugepages", "hugetlbfs"},
                                                         {"/sys/fs/bpf", "bpf"},
                                                         {"/sys/fs/fuse/connections", "fusectl"},
                                                         {"/sys/kernel/debug", "debugfs"},
                                                         {"/sys/kernel/tracing", "tracefs"}});

// The kernel sizes inotify's limits by memory, and a project with its node_modules needs far more. A watch
// costs memory only once it is made. The others are Debian's.
constexpr auto kKernelSettings = std::to_array<Pair>({{"fs/inotify/max_user_watches", "1048576"},
                                                      {"fs/inotify/max_user_instances", "1024"},
                                                      {"fs/file-max", "9223372036854775807"},
                                                      {"kernel/pid_max", "4194304"},
                                                      {"kernel/modprobe", kOwnModprobe},
                                                      {"net/ipv4/ping_group_range", "0 2147483647"},
                                                      {"net/unix/max_dgram_qlen", "512"},
                                                      {"vm/max_map_count", "1048576"}});

// Opening one of these loads its module. Each line is like "tun net/tun c10:200".
void make_nodes_of_modules() {
  const std::string list = read_file(modules_folder() / "modules.devname");
  for (const auto line : split(list, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() != 3 || !words[2].starts_with('c')) continue;
    const auto [major, minor] = cut(words[2].substr(1), ':');
    const Path node = Path("/dev") / words[1];
    fs::create_directories(node.parent_path());
    const dev_t device =
        makedev(parse_integer<unsigned>(major).value(), parse_integer<unsigned>(minor.value()).value());
    if (!fs::exists(node)) check(::mknod(node.c_str(), S_IFCHR | 0600, device), "make {}", node.native());
  }
}

}  // namespace

void set_up_system() {
  for (const Pair& link : kLinks) {
    if_possible([&] {
      if (!fs::exists(fs::symlink_status(link.first))) fs::create_symlink(link.second, link.first);
    });
  }
  for (const Pair& mount : kKernelFilesystems)
    if_possible([&] { mount_at(mount.first, mount.second, mount.second, MS_NOSUID | MS_NODEV); });
  for (const Pair& setting : kKernelSettings)
    if_possible([&] { write_file(Path("/proc/sys") / setting.first, setting.second); });
  if_possible(make_nodes_of_modules);
  for (const char* device : {"/dev/fuse", "/dev/net/tun"})
    if_possible([&] { fs::permissions(device, fs::perms(0666)); });
  // A container's volume can then follow what is mounted later.
  if_possible([] { check(::mount(nullptr, "/", nullptr, MS_REC | MS_SHARED, nullptr), "share the mounts"); });
}

}  // namespace airlock::guest
