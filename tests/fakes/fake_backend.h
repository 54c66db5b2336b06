// Gives a daemon fake guests. They speak the real protocols over socket pairs, on the daemon's own event
// loop.
#pragma once

#include "fakes/fake_guest.h"
#include "node/backend.h"

namespace airlock::test {

class FakeBackend final : public node::Backend {
 public:
  std::vector<node::InstalledEngine> find_engines(const store::Layout& layout, store::HostSettings& settings,
                                                  const node::EngineOptions& options) override;
  Task<std::unique_ptr<vm::Shim>> spawn_shim(Path folder) override;
  Task<std::unique_ptr<vm::Shim>> find_shim(Path folder) override;
  void kill_orphans() override {}
  Path gateway_program() override { return "fake"; }
  node::HostMemory measure_memory() const override { return memory; }
  std::string agent_digest() override { return "fake"; }
  void write_boot_files(const Path& kernel, const Path& folder) override;
  void create_disk(const Path& file, uint64_t size_mib) override;
  void create_volume_disk(const Path& file, uint64_t size_mib) override { create_disk(file, size_mib); }

  // The living guests that have been spawned or found through this backend.
  std::vector<std::shared_ptr<FakeGuest>> guests();
  // It is called before each call of a shim or an agent, and each operation of a VMM, and can fail it by
  // throwing.
  std::function<void(std::string_view operation)> before_operation = [](std::string_view) {};
  node::HostMemory memory{.available_mib = 65536, .available_percent = 100};

 private:
  Task<std::unique_ptr<vm::Shim>> shim_in(Path folder);

  std::map<Path, std::weak_ptr<FakeGuest>> guests_;  // By the name of the folder, which a move keeps unique.
};

}  // namespace airlock::test
