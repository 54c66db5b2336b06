#include "daemon/doctor.h"

#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "image/base_template.h"
#include "sandbox/capacity.h"
#include "sandbox/host.h"

namespace airlock::daemon {
namespace {

Finding examine_tools() {
  const std::vector<std::pair<std::string, std::string>> packages{{"bwrap", "bubblewrap"},
                                                                  {"mkfs.ext4", "e2fsprogs"},
                                                                  {"mkfs.erofs", "erofs-utils"},
                                                                  {"mmdebstrap", "mmdebstrap"},
                                                                  {"depmod", "kmod"}};
  std::vector<std::string> missing;
  for (const auto& [program, package] : packages) {
    if (!find_program(program)) missing.push_back(package);
  }
  if (::geteuid() != 0 && !find_program("newuidmap")) missing.emplace_back("uidmap");
  if (missing.empty()) return {"tools", Health::ok, "all are installed"};
  return {"tools", Health::problem, "missing: " + join(missing, ", "),
          "sudo apt-get install " + join(missing, " ")};
}

std::vector<Finding> examine_engine() {
  try {
    const auto engine = sandbox::examine_engine();
    const Finding name{"engine", Health::ok, engine.name + " " + engine.version};
    if (engine.kvm) return {name, {"isolation", Health::ok, "hardware virtualisation, inside a jail"}};
    return {name,
            {"isolation", Health::warning,
             "the CPU is emulated: it is slower, and the jail around QEMU is the security boundary"}};
  } catch (const Error& error) {
    return {{"engine", Health::problem, error.what(), "scripts/quickstart installs what is missing"}};
  }
}

std::string fix_for_jail() {
  if (::access("/dev/net/tun", R_OK | W_OK) != 0)
    return "let this user open /dev/net/tun: sudo modprobe tun; sudo chmod 666 /dev/net/tun";
  if (trim(read_file_if_present("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").value_or("")) ==
      "1") {
    return "AppArmor restricts user namespaces here: sudo sysctl "
           "kernel.apparmor_restrict_unprivileged_userns=0";
  }
  return "allow user namespaces (sysctl user.max_user_namespaces, kernel.unprivileged_userns_clone), and "
         "load the modules "
         "tun and nf_tables; a container must be privileged";
}

Finding examine_jail() {
  try {
    const auto folder = OwnedFolder::temporary(fs::temp_directory_path());
    run_loop(sandbox::try_jail(folder.path()));
    return {"jail", Health::ok, "namespaces, taps, packet rules and seccomp work"};
  } catch (const Error& error) {
    return {"jail", Health::problem, error.what(), fix_for_jail()};
  }
}

Finding examine_storage(const Path& home) {
  Path folder = store::Layout(home).data();
  while (!fs::exists(folder)) folder = folder.parent_path();
  if (::access(folder.c_str(), W_OK) != 0)
    return {"storage", Health::problem, "cannot write to " + folder.native(),
            "set AIRLOCK_HOME to a folder of your own"};
  const uint64_t free = sandbox::Capacity::measure(folder).free_disk_mib;
  const std::string place = fmt::format("{} free for {}", format_mib(free), home.native());
  if (free < 2048)
    return {"storage", Health::warning, "only " + place, "make room: setting up takes about 2G"};
  if (supports_reflinks(folder)) return {"storage", Health::ok, "reflinks; " + place};
  return {"storage", Health::warning, "sparse copies, since this filesystem has no reflinks; " + place,
          "put AIRLOCK_HOME on XFS or Btrfs, where copying a disk costs nothing"};
}

}  // namespace

std::vector<Finding> examine_host(const Path& home) {
  std::vector<Finding> findings = examine_engine();
  findings.insert(findings.end(), {examine_tools(), examine_jail(), examine_storage(home)});
  return findings;
}

Finding examine_template(const Path& home) {
  const auto missing = image::find_missing_base(store::Layout(home));
  if (!missing) return {"template", Health::ok, "base is ready"};
  return {"template", Health::problem, fmt::format("{}: {}", home.native(), *missing), "airlock setup"};
}

}  // namespace airlock::daemon
