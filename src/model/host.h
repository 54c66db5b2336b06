// The hosts of a cluster. docs/formats.md has the rules for stored records.
#pragma once

#include "base/json.h"

namespace airlock {

// What a guest's saved memory needs of the host that restores it.
struct MachineClass {
  std::string engine;
  std::string engine_version;
  std::string cpu;  // A digest of the CPU that guests see.
  // The rate of the cycle counter, which an emulated guest takes from its host. It is 0 with KVM.
  uint64_t clock_mhz = 0;

  // The rate is measured, so two hosts of one kind differ a little.
  bool matches(const MachineClass& other) const {
    const auto [slower, faster] = std::minmax(clock_mhz, other.clock_mhz);
    return engine == other.engine && engine_version == other.engine_version && cpu == other.cpu &&
           faster - slower <= faster / 100;
  }
};
BOOST_DESCRIBE_STRUCT(MachineClass, (), (engine, engine_version, cpu, clock_mhz))

// What a host says of itself each time that it renews its lease.
struct HostRecord {
  std::string id;
  std::string name;
  std::string address;  // Where other hosts reach it.
  std::string version;
  MachineClass machine;
  uint64_t guests = 0;
  uint64_t max_guests = 0;
  uint64_t available_memory_mib = 0;
  bool is_serving = false;  // False while its daemon starts, and once that has stopped.
  // Digests of the templates and snapshots that it has lately started sandboxes from.
  std::vector<std::string> warm_sources;
};
BOOST_DESCRIBE_STRUCT(HostRecord, (),
                      (id, name, address, version, machine, guests, max_guests, available_memory_mib,
                       is_serving, warm_sources))

// The same, with what the catalog knows of that host.
struct HostStatus : HostRecord {
  int64_t joined_at = 0;
  int64_t renewed_at = 0;
  bool has_lease = false;
  bool is_overdue = false;  // It has been silent for long enough to be declared lost.
  bool is_lost = false;
  bool is_draining = false;
  int64_t applied_revision = 0;  // Of the changes to keys, projects and secrets.

  bool is_live() const { return has_lease && is_serving; }
  bool takes_sandboxes() const { return is_live() && !is_draining; }
};

}  // namespace airlock
