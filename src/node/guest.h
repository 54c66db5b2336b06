// One running guest: its shim, its VMM and the line to its agent.
#pragma once

#include "net/x509.h"
#include "node/capacity.h"
#include "node/engines/engines.h"
#include "node/launch_spec.h"
#include "node/vm/agent.h"

namespace airlock::node {

// Destroying it kills the guest, unless it has been disowned. The folder belongs to the caller. Only one of
// its operations may be in flight. If the VMM ends during one, the error has its last words.
class Guest {
 public:
  struct Environment {
    DiskSpace& disk;
    const Engines& engines;
    const Certificate& trusted_root;
  };

  // For a shim that has no VMM yet.
  Guest(Environment environment, std::unique_ptr<vm::Shim> shim, const LaunchSpec& launch_spec,
        std::string hostname);
  // For the shim that an earlier daemon left to this sandbox.
  Guest(Environment environment, std::unique_ptr<vm::Shim> shim, const SandboxRecord& sandbox);

  // Returns when a command can run, and the guest's disk would be found after a power cut.
  Task<> start(LaunchSpec launch_spec);

  // For one from the Pool. When it returns, the guest's disk would be found at `folder` after a power cut.
  Task<> claim(Path folder, Path audit_file);
  // It takes effect at the next wake().
  void set_hostname(std::string hostname) { hostname_ = std::move(hostname); }

  // A guest cannot refuse this. If it does not freeze its commands in time, they are stopped with its CPU.
  Task<> pause();
  // Of a guest that is paused.
  bool are_commands_frozen() const { return commands_frozen_; }
  // Pauses it without asking anything of the guest.
  Task<> pause_unfrozen();

  // Undoes a pause, or whatever a capture that failed or an earlier daemon has left it in.
  Task<> wake();
  bool is_awake() const { return run_state_ == RunState::awake; }
  bool is_paused() const { return run_state_ == RunState::paused; }
  // Since its CPU last began to run.
  Duration running_for() const { return elapsed_since(running_since_); }

  enum class AfterCapture : uint8_t { resume, stay_paused };
  // What a guest has not written out by then is still in its memory, and is lost only to a cold boot.
  static constexpr Duration kFlushTimeout = 60s;
  // Fills an empty folder. A guest that is to go on does so whether or not this succeeds.
  Task<> capture(vm::CaptureTarget into, AfterCapture then, Duration flush_timeout = kFlushTimeout);

  // Has a guest that is awake write out its page cache. A guest that does not is only logged.
  Task<> flush() { return while_alive("the sandbox died", flush_if_able(kFlushTimeout)); }
  // For one that is about to be stopped, also if it is paused. Throws unless it has written out its volumes.
  Task<> close_volumes();

  // A shim that an earlier daemon started may not enforce all that this one asks for. It is asked once.
  Task<> check_features();
  bool is_outdated() const { return is_outdated_.value_or(false); }

  // What its shim has noticed. A shim that is older than the call has noticed nothing.
  Task<wire::Health> read_health();
  // Whether its shim has stopped it for want of disk space, as last heard.
  bool is_paused_for_space() const { return paused_for_space_; }
  void set_paused_for_space(bool paused);

  // Makes the operation in flight, and all later ones, fail soon. It is for a guest that is to be removed.
  void abandon();

  // Calls in flight fail with `reason`.
  Task<> stop(Error reason);
  vm::Shim& shim() { return *shim_; }
  vm::Agent& agent() { return agent_; }
  // Made at first use, so that a sandbox whose engine has been uninstalled can still be used and removed.
  vm::Machine& machine();

 private:
  enum class RunState : uint8_t { unknown, awake, paused };

  Task<> run_start(const LaunchSpec& launch_spec);
  Task<> start_machine(const LaunchSpec& launch_spec);
  Task<> run_capture(vm::CaptureTarget into, AfterCapture then, Duration flush_timeout);
  Task<> save_frozen(const vm::CaptureTarget& into);
  Task<> flush_if_able(Duration timeout);
  Task<> flush_and_describe_pages();
  Task<> run_pause();
  Task<> stop_cpu();
  Task<> fail_when_stuck();
  Task<> run_wake();
  Task<> run_close_volumes();
  Task<> resync_guest(std::vector<wire::MountVolume> mounts = {});
  Task<> while_alive(std::string_view failure, Task<> work);

  Environment environment_;
  std::unique_ptr<vm::Shim> shim_;
  std::string engine_;
  vm::Hardware hardware_;
  std::string hostname_;
  std::unique_ptr<vm::Machine> machine_;
  vm::Agent agent_;
  std::optional<wire::PageMap> page_map_;
  RunState run_state_ = RunState::unknown;
  std::optional<bool> is_outdated_ = false;
  bool commands_frozen_ = true;
  bool paused_for_space_ = false;
  Event abandoned_;
  SteadyClock::time_point running_since_ = SteadyClock::now();
};

inline constexpr const char* kPausedForSpace =
    "the host's disk is nearly full, so the sandbox is paused until there is room. Remove sandboxes or "
    "snapshots, or run airlock resume on it and delete files in it";

}  // namespace airlock::node
