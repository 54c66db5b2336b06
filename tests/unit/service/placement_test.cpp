#include "service/cluster/placement.h"

#include "support.h"

namespace airlock::test {
namespace {

HostStatus ready_host(std::string id, uint64_t guests, MachineClass machine = {}) {
  return {{.id = std::move(id),
           .machine = std::move(machine),
           .guests = guests,
           .max_guests = 100,
           .available_memory_mib = 8192,
           .is_serving = true},
          0,
          0,
          true};
}

// Those that come first at least once in many tries.
std::set<std::string> chosen_among(const std::vector<HostStatus>& hosts,
                                   const service::PlacementWish& wish = {}) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::set<std::string> chosen;
  for (int round = 0; round < 100; ++round) chosen.insert(service::rank_hosts(hosts, wish, random).at(0).id);
  return chosen;
}

TEST(Placement, TakesTheEmptierOfTwoAndNoHostThatIsDrainedOrSilent) {
  std::vector hosts{ready_host("a", 10), ready_host("b", 20), ready_host("fullest", 30),
                    ready_host("drained", 0), ready_host("silent", 0)};
  hosts[3].is_draining = true;
  hosts[4].has_lease = false;
  EXPECT_THAT(chosen_among(hosts), ElementsAre("a", "b"));
  EXPECT_EQ(chosen_among(hosts, {.sticky_key = "key"}).size(), 1U);
}

TEST(Placement, PrefersAHostThatHasTheBytesUnlessItIsMuchFuller) {
  std::vector hosts{ready_host("cold", 0), ready_host("warm", 5), ready_host("last", 99)};
  hosts[1].warm_sources = {"template"};
  EXPECT_THAT(chosen_among(hosts, {.source = "template"}), ElementsAre("warm"));
  EXPECT_THAT(chosen_among(hosts, {.last_host = "last"}), ElementsAre("last"));
  hosts[1].guests = 50;
  hosts[2].guests = 100;
  EXPECT_THAT(chosen_among(hosts, {.last_host = "last", .source = "template"}), ElementsAre("cold"));
}

TEST(Placement, SavedMemoryGoesToItsOwnClassOfMachine) {
  const MachineClass saved{"qemu-emulated", "10.0", "cpu", 2500};
  const std::vector hosts{ready_host("same", 90, {"qemu-emulated", "10.0", "cpu", 2504}),
                          ready_host("faster", 0, {"qemu-emulated", "10.0", "cpu", 3000}),
                          ready_host("newer", 0, {"qemu-emulated", "10.1", "cpu", 2500})};
  EXPECT_THAT(chosen_among(hosts, {saved}), ElementsAre("same"));
}

}  // namespace
}  // namespace airlock::test
