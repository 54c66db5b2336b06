// A shim that is a real process, airlock-shim.
#pragma once

#include "base/os/process.h"
#include "node/vm/shim.h"

namespace airlock::vm {

class ShimProcess final : public Shim {
 public:
  static Task<std::unique_ptr<Shim>> spawn(Path folder);
  // Finds the shim that an earlier daemon started, also if it does not answer. Null only if it has ended.
  static Task<std::unique_ptr<Shim>> find(Path folder);
  ShimProcess(Path folder, Process process) : Shim(std::move(folder)), process_(std::move(process)) {}

  Task<> dial_agent(Fd socket) override;
  Task<> exited() override { return discard_result(process_.exited()); }
  Task<> stop() override;
  void disown() override { process_.disown(); }

 private:
  Fd open_connection() override;

  Process process_;
};

// One of the programs that are installed beside `airlock`. Throws if it is not there.
Path companion_program(std::string_view name);

// Removes the cgroups of a shim that was killed before it could. Blocks.
void remove_leftover_cgroups(const Path& folder);

}  // namespace airlock::vm
