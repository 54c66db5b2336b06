#include "service/cluster/placement.h"

#include <cmath>

#include "base/digest.h"

namespace airlock::service {
namespace {

// A host that has the template counts as better only while it is not this much fuller than the emptiest.
constexpr double kMostImbalance = 0.1;
constexpr uint64_t kLeastAvailableMib = 512;

double load_of(const HostStatus& host) {
  return static_cast<double>(host.guests) / static_cast<double>(std::max<uint64_t>(host.max_guests, 1));
}

bool has_room(const HostStatus& host) {
  return host.guests < host.max_guests && host.available_memory_mib >= kLeastAvailableMib;
}

}  // namespace

std::vector<HostStatus> rank_hosts(std::vector<HostStatus> hosts, const PlacementWish& wish,
                                   std::mt19937& random) {
  std::erase_if(hosts, [](const HostStatus& host) { return !host.takes_sandboxes(); });
  // With no host of its class, as after an upgrade of QEMU, the restore itself has the last word.
  const auto matches = [&](const HostStatus& host) {
    return wish.machine && wish.machine->matches(host.machine);
  };
  if (std::ranges::any_of(hosts, matches)) std::erase_if(hosts, std::not_fn(matches));
  if (hosts.empty()) return hosts;
  if (wish.sticky_key) {
    std::ranges::sort(hosts, {}, [&](const HostStatus& host) { return sha256(host.id + *wish.sticky_key); });
    return hosts;
  }

  const double least_load = load_of(std::ranges::min(hosts, {}, load_of));
  const auto tier_of = [&](const HostStatus& host) {
    if (!has_room(host)) return 3;
    if (host.id == wish.last_host) return 0;
    return std::ranges::count(host.warm_sources, wish.source) > 0 &&
                   load_of(host) <= least_load + kMostImbalance
               ? 1
               : 2;
  };
  // The emptier of two at random. Always taking the emptiest would send a burst from every host to the same
  // one.
  std::ranges::shuffle(hosts, random);
  std::ranges::sort(hosts, {}, tier_of);
  if (hosts.size() > 1 && tier_of(hosts[0]) == tier_of(hosts[1]) && load_of(hosts[1]) < load_of(hosts[0]))
    std::swap(hosts[0], hosts[1]);
  return hosts;
}

uint64_t hosts_wanted(const std::vector<HostStatus>& hosts) {
  double load = 0;
  for (const auto& host : hosts) {
    // A host that is short of memory is full, however few sandboxes it has.
    if (!host.is_lost) load += has_room(host) || !host.takes_sandboxes() ? load_of(host) : 1;
  }
  return std::max<uint64_t>(static_cast<uint64_t>(std::ceil(load / 0.8)), 1);
}

}  // namespace airlock::service
