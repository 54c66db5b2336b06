// One running guest: its shim, its VMM and the line to its agent.
#pragma once

#include "sandbox/host.h"
#include "vm/agent.h"

namespace airlock::sandbox {

inline constexpr const char* kScratchHostname = "sandbox";

// What a cold boot needs.
struct BootPlan {
  store::TemplateRecord source;
  std::string kernel;
  vm::Size size;
  const vm::Engine* engine = nullptr;
};

// Destroying it kills the guest, unless it has been disowned. The folder belongs to the caller.
class Instance {
 public:
  // Makes the namespace and the gateway, in an empty folder. No guest runs yet.
  static Task<std::unique_ptr<Instance>> prepare(Host& host, Path folder, const BootPlan& plan);
  // Null if the guest has ended.
  static Task<std::unique_ptr<Instance>> find(Host& host, Path folder, std::string engine, vm::Size size);
  Instance(Host& host, std::unique_ptr<vm::Shim> shim, std::string engine, vm::Size size);

  // Each returns when a command can run. If the VMM ends first, the error has its last words.
  Task<> boot(BootPlan plan, std::string hostname);
  Task<> restore(Path snapshot, std::string hostname);
  // Fills an empty folder. Commands are frozen meanwhile.
  Task<> capture(Path into, std::string hostname);

  Task<> stop(std::string reason);
  vm::Shim& shim() { return *shim_; }
  vm::Agent& agent() { return agent_; }

 private:
  Task<> run_boot(const BootPlan& plan, const std::string& hostname);
  Task<> run_restore(const Path& snapshot, const std::string& hostname);
  Task<> awaken(const std::string& hostname);
  Task<> while_alive(Task<> start);
  // Made at first use, so that a sandbox whose engine has been uninstalled can still be used and removed.
  vm::Machine& machine();

  Host& host_;
  std::unique_ptr<vm::Shim> shim_;
  std::string engine_;
  vm::Size size_;
  std::unique_ptr<vm::Machine> machine_;
  vm::Agent agent_;
};

// Runs `work` on a prepared instance that has no network, in a scratch folder, and then removes both.
Task<> with_scratch_instance(Host& host, BootPlan plan, std::function<Task<>(Instance&)> work);

}  // namespace airlock::sandbox
