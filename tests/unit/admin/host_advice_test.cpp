#include "admin/host_advice.h"

#include "support.h"

namespace airlock::test {
namespace {

std::vector<std::string> warnings_for(const StringMap& files) {
  const auto root = scratch_folder();
  for (const auto& [path, text] : files) {
    fs::create_directories((root.path() / path).parent_path());
    write_file(root.path() / path, text + "\n");
  }
  std::vector<std::string> topics;
  for (const auto& finding : admin::examine_hardening(root.path())) {
    EXPECT_EQ(finding.fix.has_value(), finding.health == admin::Health::warning);
    if (finding.fix) topics.push_back(finding.topic);
  }
  return topics;
}

TEST(HostAdvice, WarnsOfEachWeaknessAndOfNoneOnAHardenedHost) {
  EXPECT_THAT(warnings_for({{"proc/sys/kernel/osrelease", "6.1.0-44-amd64"},
                            {"proc/swaps", "Filename Type\n/swapfile file"},
                            {"sys/devices/system/cpu/smt/active", "1"},
                            {"sys/kernel/mm/ksm/run", "1"},
                            {"sys/devices/system/cpu/vulnerabilities/mds", "Vulnerable: no microcode"},
                            {"sys/module/kvm_amd/parameters/nested", "1"},
                            {"sys/module/kvm/parameters/min_timer_period_us", "200"}}),
              ElementsAre("kernel", "swap", "smt", "ksm", "cpu", "nesting", "kvm-pit", "kvm-start"));
  EXPECT_THAT(warnings_for({{"proc/sys/kernel/osrelease", "6.1.0-60-amd64"},
                            {"proc/sys/kernel/version", "#1 SMP Debian 6.1.190-1 (2026-10-20)"},
                            {"proc/swaps", "Filename Type\n/dev/zram0 partition"},
                            {"sys/devices/system/cpu/vulnerabilities/mds", "Mitigation: Clear CPU buffers"},
                            {"sys/module/kvm_intel/parameters/nested", "N"},
                            {"sys/module/kvm/parameters/min_timer_period_us", "500"},
                            {"sys/module/kvm/parameters/nx_huge_pages", "never"}}),
              ElementsAre());
}

TEST(HostAdvice, KnowsWhichKernelsHaveTheFix) {
  for (const char* fixed : {"6.12.113+deb13-amd64", "6.18.60", "7.2.11", "7.3.0-rc1"})
    EXPECT_THAT(warnings_for({{"proc/sys/kernel/osrelease", fixed}}), ElementsAre()) << fixed;
  for (const char* open : {"6.12.112", "6.8.0-200-generic", "7.2.10", "5.15.300"})
    EXPECT_THAT(warnings_for({{"proc/sys/kernel/osrelease", open}}), ElementsAre("kernel")) << open;
}

}  // namespace
}  // namespace airlock::test
