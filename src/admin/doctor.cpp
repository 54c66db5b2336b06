#include "admin/doctor.h"

#include <algorithm>

#include <unistd.h>

#include "admin/settings.h"
#include "admin/setup/base_template.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/units.h"
#include "node/engines/firecracker/firecracker.h"
#include "node/engines/kernels.h"
#include "node/real_backend.h"
#include "store/storage.h"

namespace airlock::admin {
namespace {

Finding examine_tools() {
  const std::vector<std::pair<std::string, std::string>> packages{
      {"bwrap", "bubblewrap"},      {"mkfs.ext4", "e2fsprogs"}, {"mkfs.erofs", "erofs-utils"},
      {"mmdebstrap", "mmdebstrap"}, {"depmod", "kmod"},         {"skopeo", "skopeo"}};
  std::vector<std::string> missing;
  for (const auto& [program, package] : packages) {
    if (!find_program(program)) missing.push_back(package);
  }
  if (::geteuid() != 0 && !find_program("newuidmap")) missing.emplace_back("uidmap");
  if (missing.empty()) return {"tools", Health::ok, "all are installed"};
  return {"tools", Health::problem, "missing: " + join(missing, ", "),
          "sudo apt-get install " + join(missing, " ")};
}

std::vector<Finding> describe_choice(const node::EngineChoice& choice) {
  if (choice.engine == nullptr)
    return {{"engine", Health::ok, "/dev/kvm opens; a trial boot will show whether it works"}};
  Finding engine{"engine", Health::ok, choice.engine->name() + " " + choice.engine->version()};
  if (!choice.passed_over.empty()) {
    engine = {"engine", Health::warning, engine.detail + ", as a fallback. " + choice.passed_over,
              "once that is fixed, run airlock stop and airlock setup"};
  }
  if (choice.engine->name() == vm::firecracker::kEngineName &&
      vm::firecracker::has_balloon_flaw(choice.engine->version())) {
    engine = {"engine", Health::warning,
              engine.detail +
                  ", whose balloon has a flaw (CVE-2026-122192); it is not used, so freed memory stays taken",
              "airlock stop, and airlock setup"};
  }
  if (choice.engine->uses_kvm())
    return {engine, {"isolation", Health::ok, "hardware virtualisation, inside a jail"}};
  return {engine,
          {"isolation", Health::warning,
           "the CPU is emulated: it is slower, and the jail around QEMU is the security boundary"}};
}

std::vector<Finding> examine_engine(const Path& home) {
  // A state folder that does not exist yet is not made just to be looked at.
  const auto stand_in = OwnedFolder::temporary(fs::temp_directory_path());
  const store::Layout layout(fs::exists(store::Layout(home).catalog()) ? home : stand_in.path());
  try {
    store::Catalog catalog(layout.catalog());
    node::Engines engines(layout, catalog, *node::make_real_backend(), load_settings().service.node.engine);
    return describe_choice(engines.known_choice(node::current_kernel(catalog).value_or("")));
  } catch (const Error& error) {
    return {{"engine", Health::problem, error.what()}};
  }
}

std::string fix_for_jail() {
  if (::access("/dev/net/tun", R_OK | W_OK) != 0)
    return "let this user open /dev/net/tun: sudo modprobe tun; sudo chmod 666 /dev/net/tun";
  if (trim(read_file_if_present("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").value_or("")) ==
      "1") {
    const Path folder = own_executable().parent_path();
    return fmt::format(
        "AppArmor restricts user namespaces here. Exempt Airlock with: sudo {0}/install-apparmor-profile",
        folder.native());
  }
  return "allow user namespaces (sysctl user.max_user_namespaces, kernel.unprivileged_userns_clone), and "
         "load the modules tun and nf_tables; a container must be privileged";
}

std::vector<Finding> examine_jail() {
  wire::JailStrength strength;
  try {
    const auto folder = OwnedFolder::temporary(fs::temp_directory_path());
    run_loop(store_result(node::try_jail(folder.path()), strength));
  } catch (const Error& error) {
    return {{"jail", Health::problem, error.what(), fix_for_jail()}};
  }
  Finding limits{"limits", Health::ok, strength.caps};
  if (!strength.fully_capped) {
    limits = {"limits", Health::warning,
              strength.caps + ", for a daemon started from here; a guest is still held to its own size",
              "run the daemon as root, or in a cgroup of yours: systemd-run --user -p KillMode=process "
              "airlock serve"};
  }
  Finding uids{"uids", Health::ok, "each VMM and gateway has its own uid"};
  if (!strength.own_uids)
    uids = {"uids", Health::warning,
            "each VMM and gateway runs under your uid, so a process that broke out of its jail would have "
            "your access",
            "run the daemon as root"};
  return {{"jail", Health::ok, "namespaces, taps, packet rules and seccomp work"}, limits, uids};
}

Finding examine_storage(const Path& home) {
  const store::Layout layout(home);
  Path folder = layout.data();
  while (!fs::exists(folder)) folder = folder.parent_path();
  if (::access(folder.c_str(), W_OK) != 0)
    return {"storage", Health::problem, "cannot write to " + folder.native(),
            "set AIRLOCK_HOME to a folder of your own"};
  const bool is_new = folder != layout.data();
  const uint64_t free = (is_new ? fs::space(folder).available : store::free_bytes(layout)) / kMiB;
  const std::string place = fmt::format("{} free for {}", format_mib(free), home.native());
  Finding finding{"storage", Health::ok, "reflinks"};
  if (fs::exists(layout.storage_pool())) {
    finding.detail = "reflinks, in an XFS pool";
  } else if (!supports_reflinks(folder)) {
    finding = {
        "storage", Health::warning, "sparse copies, since this filesystem has no reflinks",
        "put AIRLOCK_HOME on XFS or Btrfs, or set up a new one as root: a snapshot then copies no disk"};
    if (is_new && ::geteuid() == 0)
      finding = {"storage", Health::ok, "no reflinks, so set-up will make an XFS pool"};
  }
  finding.detail += "; " + place;
  if (free < 2048)
    finding = {"storage", Health::warning, finding.detail, "make room: setting up takes about 2G"};
  return finding;
}

}  // namespace

std::vector<Finding> examine_host(const Path& home) {
  store::mount_storage_pool(store::Layout(home));
  std::vector<Finding> findings = examine_engine(home);
  std::ranges::move(examine_jail(), std::back_inserter(findings));
  findings.insert(findings.end(), {examine_tools(), examine_storage(home)});
  return findings;
}

Finding examine_template(const Path& home) {
  const auto missing = find_missing_base(store::Layout(home));
  if (!missing) return {"template", Health::ok, "base is ready"};
  return {"template", Health::problem, fmt::format("{}: {}", home.native(), *missing), "airlock setup"};
}

}  // namespace airlock::admin
