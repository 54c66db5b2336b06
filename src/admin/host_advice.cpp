#include "admin/host_advice.h"

#include <algorithm>
#include <array>

#include "base/os/files.h"
#include "base/version.h"

namespace airlock::admin {
namespace {

// The first release of each stable series that has the fix for CVE-2026-99999. Later series have it from the
// start.
constexpr auto kFixedKernels =
    std::to_array<Version>({{6, 1, 190}, {6, 6, 159}, {6, 12, 113}, {6, 18, 57}, {7, 2, 11}});

class HostFiles {
 public:
  explicit HostFiles(Path root) : root_(std::move(root)) {}

  // Empty if the file is missing.
  std::string text(const Path& path) const {
    return std::string(trim(read_file_if_present(root_ / path).value_or("")));
  }
  std::vector<Path> entries(const Path& folder) const {
    std::error_code missing;
    std::vector<Path> paths{fs::directory_iterator(root_ / folder, missing), {}};
    for (Path& path : paths) path = folder / path.filename();
    std::ranges::sort(paths);
    return paths;
  }
  // Debian 12 calls every release of its kernel 6.1.0, and gives the real one in the text of its build.
  Version kernel() const {
    const std::string build = text("proc/sys/kernel/version");
    const size_t mark = build.find("Debian ");
    return Version::of(mark != std::string::npos ? build.substr(mark + 7)
                                                 : text("proc/sys/kernel/osrelease"));
  }

 private:
  Path root_;
};

Finding examine_kernel(const HostFiles& host) {
  const Version running = host.kernel();
  const bool is_fixed =
      running > kFixedKernels.back() || std::ranges::any_of(kFixedKernels, [&](const Version& fixed) {
        return fixed.major == running.major && fixed.minor == running.minor && running >= fixed;
      });
  const std::string name = fmt::format("Linux {}.{}.{}", running.major, running.minor, running.patch);
  if (is_fixed) return {"kernel", Health::ok, name + " has the fix for CVE-2026-99999"};
  return {"kernel", Health::warning,
          name +
              " lacks the fix for CVE-2026-99999, unless its distribution has added that; Airlock's packet "
              "rules keep guests from that code",
          "update to 6.1.190, 6.6.159, 6.12.113, 6.18.57, 7.2.11 or later"};
}

Finding examine_swap(const HostFiles& host) {
  const std::string table = host.text("proc/swaps");
  const auto lines = split(table, '\n');
  // zram compresses into memory.
  if (std::all_of(lines.begin() + 1, lines.end(),
                  [](std::string_view line) { return line.starts_with("/dev/zram"); }))
    return {"swap", Health::ok, "none on disk"};
  return {"swap", Health::warning,
          "swap is on; secrets and guests' memory stay out of swap only if the daemon runs as root, and "
          "completely only with cgroup v2",
          "sudo swapoff -a, or encrypt the swap device"};
}

Finding examine_smt(const HostFiles& host) {
  if (host.text("sys/devices/system/cpu/smt/active") != "1")
    return {"smt", Health::ok, "guests share no core's threads"};
  return {"smt", Health::warning,
          "SMT is on, so a guest may spy on what runs on the other thread of its core",
          "where tenants must be kept apart, boot with nosmt"};
}

Finding examine_ksm(const HostFiles& host) {
  if (host.text("sys/kernel/mm/ksm/run") != "1") return {"ksm", Health::ok, "the kernel merges no pages"};
  return {"ksm", Health::warning,
          "KSM is on, so a guest can tell by timing which memory pages another guest has",
          "echo 2 | sudo tee /sys/kernel/mm/ksm/run"};
}

Finding examine_cpu_flaws(const HostFiles& host) {
  std::vector<std::string> open;
  for (const Path& flaw : host.entries("sys/devices/system/cpu/vulnerabilities")) {
    // "SMT vulnerable" is the finding on SMT.
    if (contains(host.text(flaw), "Vulnerable")) open.push_back(flaw.filename());
  }
  if (open.empty()) return {"cpu", Health::ok, "the kernel reports no flaw that is left open"};
  return {"cpu", Health::warning, "these flaws are not fully mitigated: " + join(open, ", "),
          "update the microcode and the kernel, and boot without mitigations=off"};
}

Finding examine_nesting(const HostFiles& host) {
  for (const char* module : {"kvm_intel", "kvm_amd"}) {
    if (!is_one_of(host.text(fmt::format("sys/module/{}/parameters/nested", module)), {"Y", "1"})) continue;
    return {"nesting", Health::warning,
            "KVM offers nested virtualisation; Airlock hides it from guests, but a guest that Firecracker "
            "booted under release 0.1.0 keeps it until a cold boot",
            fmt::format("put 'options {} nested=0' in /etc/modprobe.d/kvm.conf", module)};
  }
  return {"nesting", Health::ok, "KVM does not offer nested virtualisation"};
}

Finding examine_timer(const HostFiles& host) {
  constexpr int kKernelsDefault = 200;
  const int period = parse_integer<int>(host.text("sys/module/kvm/parameters/min_timer_period_us"))
                         .value_or(kKernelsDefault);
  if (period > kKernelsDefault)
    return {"kvm-pit", Health::ok, fmt::format("a guest's timer fires at most every {} µs", period)};
  return {"kvm-pit", Health::warning,
          "a guest can keep this kernel thread busy, which its CPU cap does not cover",
          "put 'options kvm min_timer_period_us=500' in /etc/modprobe.d/kvm.conf"};
}

Finding examine_start_time(const HostFiles& host) {
  const bool is_slow = host.kernel() >= Version{6, 1} && host.kernel() < Version{6, 2} &&
                       host.text("sys/module/kvm/parameters/nx_huge_pages") != "never" &&
                       !contains(host.text("proc/mounts"), "favordynmods");
  if (!is_slow) return {"kvm-start", Health::ok, "the slow start of Linux 6.1 does not apply"};
  const bool needs_mitigation =
      host.text("sys/devices/system/cpu/vulnerabilities/itlb_multihit") != "Not affected";
  return {"kvm-start", Health::warning,
          "this kernel is slow to create a VM, which delays every create and resume",
          needs_mitigation ? "sudo mount -o remount,favordynmods /sys/fs/cgroup"
                           : "put 'options kvm nx_huge_pages=never' in /etc/modprobe.d/kvm.conf"};
}

}  // namespace

std::vector<Finding> examine_hardening(const Path& root) {
  const HostFiles host(root);
  std::vector<Finding> findings{examine_kernel(host), examine_swap(host), examine_smt(host),
                                examine_ksm(host), examine_cpu_flaws(host)};
  if (!host.entries("sys/module/kvm").empty())
    findings.insert(findings.end(), {examine_nesting(host), examine_timer(host), examine_start_time(host)});
  return findings;
}

}  // namespace airlock::admin
