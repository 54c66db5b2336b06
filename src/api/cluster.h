// The hosts of a cluster.
#pragma once

#include "api/common.h"
#include "model/host.h"

namespace airlock::api {

// `draining` takes no new sandboxes. `unreachable` has no lease, or its daemon is stopped. `lost` has been
// without a lease for so long that its sandboxes have been taken from it.
BOOST_DEFINE_FIXED_ENUM_CLASS(HostState, uint8_t, ready, draining, unreachable, lost)

inline HostState state_of(const HostStatus& host) {
  if (host.is_lost) return HostState::lost;
  if (!host.is_live()) return HostState::unreachable;
  return host.is_draining ? HostState::draining : HostState::ready;
}

struct Host {
  std::string id;
  std::string name;
  Name<HostState> state;
  bool is_current = false;  // True for the host that has answered this call.
  std::string address;      // Where other hosts reach it.
  std::string version;
  std::string engine;      // Empty until the host has chosen one.
  uint64_t sandboxes = 0;  // Those that are running or paused.
  uint64_t max_running = 0;
  uint64_t available_memory_mib = 0;
  Time joined_at;
  Time last_seen_at;
};
BOOST_DESCRIBE_STRUCT(Host, (),
                      (id, name, state, is_current, address, version, engine, sandboxes, max_running,
                       available_memory_mib, joined_at, last_seen_at))

struct UnmovedSandbox {
  std::string id;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(UnmovedSandbox, (), (id, reason))

// What has become of a host's sandboxes.
struct Drained {
  Strings moved;  // They run on other hosts.
  // They are in the bucket, and wake on their next use. They were not running, or no other host had room.
  Strings suspended;
  std::vector<UnmovedSandbox> left;  // They are still on the host.
};
BOOST_DESCRIBE_STRUCT(Drained, (), (moved, suspended, left))

}  // namespace airlock::api
