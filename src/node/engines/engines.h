// Which engine runs sandboxes: Firecracker where KVM really works, else QEMU with KVM, else an emulated CPU.
//
// /dev/kvm can open and still run no guest. So an engine that uses it must first pass a trial boot, whose
// verdict is kept in the host's settings until the host restarts, or the engine or the guest's kernel
// changes.
#pragma once

#include "node/backend.h"

namespace airlock::node {

inline constexpr const char* kNoFirecracker = "it is not installed, and airlock setup installs it";

struct EngineChoice {
  const vm::Engine* engine = nullptr;
  std::string passed_over;  // Why not a better one; empty if there is none, or the operator chose.
};

class Engines {
 public:
  // Boots a guest, and throws if it does not come up.
  using Trial = std::function<Task<>(const vm::Engine&)>;

  // Blocks while it examines what is installed. Throws if the options leave no engine to try.
  Engines(const store::Layout& layout, store::HostSettings& settings, Backend& backend,
          const EngineOptions& options);

  // Runs the trials that are needed, once. Throws if no engine is left.
  Task<EngineChoice> choose(std::string guest_kernel, Trial trial);
  const std::optional<EngineChoice>& choice() const { return choice_; }
  const EngineOptions& options() const { return options_; }
  // The same as choose(), from kept verdicts alone, so it blocks. The engine is null if a trial is still
  // needed.
  EngineChoice known_choice(const std::string& guest_kernel);
  // For a sandbox that an earlier daemon started. Throws if that engine is no longer installed.
  const vm::Engine& named(const std::string& name) const;

  // For a snapshot: the Firecracker of exactly that version if it is kept here, and otherwise the same.
  // Blocks.
  const vm::Engine& nearest_to(const std::string& name, const std::string& version);

  static void forget_verdicts(store::HostSettings& settings);
  static void copy_verdicts(store::HostSettings& from, store::HostSettings& to);

 private:
  // Also returns, in `untried`, the engine whose trial comes next.
  EngineChoice decide(const std::string& guest_kernel, const vm::Engine*& untried);

  store::Layout layout_;
  store::HostSettings& settings_;
  EngineOptions options_;
  std::vector<InstalledEngine> candidates_;  // Best first.
  std::mutex older_mutex_;
  std::map<std::string, std::unique_ptr<vm::Engine>> older_firecrackers_;
  AsyncMutex choosing_;
  std::optional<EngineChoice> choice_;
};

// The model of the host's CPU, and the release of its kernel.
std::string host_cpu();
std::string host_kernel();

}  // namespace airlock::node
