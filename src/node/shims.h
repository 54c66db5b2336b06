// Starts and finds shims. It keeps some spare ones, which have a namespace and a gateway but no sandbox yet.
#pragma once

#include "node/backend.h"
#include "node/capacity.h"
#include "node/pool/demand.h"

namespace airlock::node {

class Shims {
 public:
  Shims(Backend& backend, const DiskSpace& disk, wire::Egress egress, std::optional<Path> cgroup)
      : backend_(backend), disk_(disk), egress_(std::move(egress)), cgroup_(std::move(cgroup)) {}

  const wire::Egress& egress() const { return egress_; }

  // With no audit file, the shim stands by: it can be claimed later, and until then it ends with the daemon.
  Task<std::unique_ptr<vm::Shim>> start(Path folder, uint64_t network_mib, std::optional<Path> audit_file);
  // Null if the shim of that folder has ended.
  Task<std::unique_ptr<vm::Shim>> find(Path folder) { return backend_.find_shim(std::move(folder)); }
  // Ends whatever runs in a folder, and removes the folder.
  Task<> clear_folder(Path folder);
  // The same for each subfolder but the one named `kept`.
  Task<> clear_subfolders(Path folder, std::string kept = {});

  // A spare shim, whose folder has taken the place of the empty `folder`. Null if there is none.
  Task<std::unique_ptr<vm::Shim>> take_spare(Path folder, uint64_t network_mib);
  // Later spares get a jail for a restore like this one.
  void expect_restore(const vm::Engine& engine, vm::Hardware hardware) {
    expected_ = {&engine, std::move(hardware)};
  }
  // Starts one in an empty folder. Returns false if it is no longer of use, and has been dropped.
  Task<bool> add_spare(Path folder);
  Task<> discard_spares(size_t kept);
  size_t spare_count() const { return spares_.size(); }

  // The calls of take_spare(), from which the pool knows how many spares to keep.
  Demand& demand() { return demand_; }
  void announce_demand() { demand_noted_.notify_all(); }
  Task<> wait_for_demand() { return demand_noted_.wait(); }

 private:
  Backend& backend_;
  const DiskSpace& disk_;
  wire::Egress egress_;
  std::optional<Path> cgroup_;
  std::vector<std::unique_ptr<vm::Shim>> spares_;
  uint64_t spares_network_mib_ = 0;  // The rate limit that all spares have.
  Demand demand_;
  std::optional<std::pair<const vm::Engine*, vm::Hardware>> expected_;
  Condition demand_noted_;
};

// Ends the shim, and removes its folder.
Task<> discard_shim(vm::Shim& shim);

}  // namespace airlock::node
