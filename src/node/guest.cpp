#include "node/guest.h"

#include "base/os/files.h"
#include "base/random.h"
#include "node/vm/postmortem.h"

namespace airlock::node {
namespace {

// Generous, since an emulated CPU on a busy host is slow. A VMM that ends is noticed at once.
constexpr Duration kBootTimeout = 5min;

constexpr Duration kFreezeTimeout = 10s;

// The sandbox's own folder, and the folder of all sandboxes.
void sync_parents(const Path& machine_folder) {
  sync_path(machine_folder.parent_path());
  sync_path(machine_folder.parent_path().parent_path());
}

}  // namespace

Guest::Guest(Environment environment, std::unique_ptr<vm::Shim> shim, const LaunchSpec& launch_spec,
             std::string hostname)
    : environment_(environment),
      shim_(std::move(shim)),
      engine_(launch_spec.engine->name()),
      hardware_{launch_spec.size, launch_spec.drives()},
      hostname_(std::move(hostname)),
      machine_(launch_spec.engine->machine(*shim_, hardware_)),
      agent_(*shim_) {}

Guest::Guest(Environment environment, std::unique_ptr<vm::Shim> shim, const SandboxRecord& sandbox)
    : environment_(environment),
      shim_(std::move(shim)),
      engine_(sandbox.engine),
      hardware_{size_of(sandbox), drives_of(sandbox)},
      hostname_(sandbox.id),
      agent_(*shim_),
      // The record says "paused" only from after the CPU has stopped until before it runs again.
      run_state_(sandbox.state == SandboxState::paused ? RunState::paused : RunState::unknown),
      is_outdated_(std::nullopt),
      commands_frozen_(!is_paused() || sandbox.commands_frozen) {}

vm::Machine& Guest::machine() {
  if (!machine_) machine_ = environment_.engines.named(engine_).machine(*shim_, hardware_);
  return *machine_;
}

Task<> Guest::start(LaunchSpec launch_spec) {
  const auto error = co_await attempt(while_alive("the sandbox did not start", run_start(launch_spec)));
  if (error && error->code() == Code::bad_peer && !launch_spec.version_mismatch_hint.empty())
    fail(Code::snapshot_incompatible, "the snapshot's memory cannot run here: {}; {}",
         launch_spec.version_mismatch_hint, error->what());
  if (error) throw Error(*error);
}

Task<> Guest::run_start(const LaunchSpec& launch_spec) {
  const Path& folder = shim_->folder();
  co_await both(start_machine(launch_spec), offload_bulk([&] {
                  for (const vm::Drive& drive : hardware_.drives) {
                    if (drive.writable || drive.is_for_volume) sync_path(folder / drive.file);
                  }
                  sync_path(folder);
                  sync_parents(folder);
                }));
}

Task<> Guest::start_machine(const LaunchSpec& launch_spec) {
  if (launch_spec.how == StartedBy::restore) {
    co_await both(machine().restore(), agent_.refill_spare_sockets());
    running_since_ = SteadyClock::now();
  } else {
    co_await machine().boot();
    running_since_ = SteadyClock::now();
    co_await with_timeout(kBootTimeout, "the guest to boot", agent_.wait_until_listening());
  }
  wire::UnmountVolumes unmount;
  std::ranges::transform(launch_spec.to_unmount, std::back_inserter(unmount.drives), wire::volume_drive);
  if (!unmount.drives.empty()) co_await agent_.call(unmount);
  if (launch_spec.stays_frozen) co_return;
  std::vector<wire::MountVolume> mounts;
  for (const size_t index : launch_spec.to_mount) {
    const VolumeMount& mount = launch_spec.volumes.at(index);
    mounts.push_back({wire::volume_drive(index), mount.path, mount.read_only, mount.size_mib << 20});
  }
  co_await resync_guest(std::move(mounts));
  if (launch_spec.after_boot) co_await launch_spec.after_boot(agent_);
}

Task<> Guest::claim(Path folder, Path audit_file) {
  co_await shim_->move_to(folder);
  // It knows its VMM's socket by the old path.
  machine_.reset();
  co_await both(shim_->claim(audit_file), offload([&] { sync_parents(folder); }));
}

Task<> Guest::resync_guest(std::vector<wire::MountVolume> mounts) {
  const Certificate& root = environment_.trusted_root;
  // The guest's clock is left behind by as long as the call took to reach it, so a slow one is repeated.
  // What counts as slow grows, or a busy host would only be made busier.
  for (int tries = 0; tries < 10; ++tries) {
    const auto call = co_await agent_.connect();
    const auto sent = SteadyClock::now();
    co_await call->begin(wire::Resync{now_ns(), hostname_, to_base64(random_bytes(64)),
                                      shim_->folder().filename(), root.pem(), root.hashed_name(), mounts});
    if (elapsed_since(sent) < 500ms + tries * 100ms) break;
  }
  run_state_ = RunState::awake;
}

Task<> Guest::pause() {
  co_await while_alive("the sandbox died", flush_if_able(kFreezeTimeout));
  co_await while_alive("the sandbox died", run_pause());
}

Task<> Guest::flush_if_able(Duration timeout) {
  if (is_awake())
    co_await try_to("have " + hostname_ + " write out its page cache",
                    with_timeout(timeout, "the guest to flush", flush_and_describe_pages()));
}

// Every pause and capture begins with a flush, and a guest that is paused cannot be asked.
Task<> Guest::flush_and_describe_pages() {
  co_await agent_.call(wire::Flush{});
  if (page_map_) co_return;
  const auto error = co_await attempt(store_result(agent_.call(wire::DescribePages{}), page_map_));
  // An agent that is older than the call has no map.
  if (error && error->code() == Code::invalid_request) page_map_.emplace();
}

Task<> Guest::close_volumes() {
  return while_alive("the sandbox died",
                     with_timeout(kFlushTimeout, "the guest to write out its volumes", run_close_volumes()));
}

// The commands of a guest that was paused stay frozen.
Task<> Guest::run_close_volumes() {
  if (std::exchange(run_state_, RunState::unknown) != RunState::awake) co_await machine().resume();
  co_await agent_.call(wire::CloseVolumes{});
}

Task<> Guest::run_pause() {
  if (std::exchange(run_state_, RunState::unknown) != RunState::paused) {
    commands_frozen_ =
        co_await try_to("freeze the commands of " + hostname_,
                        with_timeout(kFreezeTimeout, "the guest to freeze", agent_.call(wire::Freeze{})));
  }
  co_await stop_cpu();
}

Task<> Guest::pause_unfrozen() {
  commands_frozen_ = false;
  co_await stop_cpu();
}

Task<> Guest::stop_cpu() {
  run_state_ = RunState::unknown;
  co_await machine().pause();
  agent_.set_paused(true);
  run_state_ = RunState::paused;
}

Task<> Guest::wake() { return while_alive("the sandbox died", run_wake()); }

Task<> Guest::run_wake() {
  run_state_ = RunState::unknown;
  co_await machine().resume();
  running_since_ = SteadyClock::now();
  agent_.set_paused(false);
  co_await resync_guest();
}

Task<> Guest::capture(vm::CaptureTarget into, AfterCapture then, Duration flush_timeout) {
  into.guest_resumes = then == AfterCapture::resume;
  const auto error =
      co_await attempt(while_alive("the sandbox died", run_capture(into, then, flush_timeout)));
  if (!error) co_return;
  co_await machine().clear_failed_capture();
  throw Error(*error);
}

Task<> Guest::run_capture(vm::CaptureTarget into, AfterCapture then, Duration flush_timeout) {
  // Before the flush too, which on a full disk would have the guest paused.
  co_await offload([&] { environment_.disk.promise(0); });
  co_await flush_if_able(flush_timeout);
  into.page_map = page_map_.value_or(wire::PageMap());
  // What the guest has freed would stay taken for as long as it is suspended.
  if (then == AfterCapture::stay_paused && is_awake())
    co_await try_to("reclaim the free space of " + hostname_,
                    shim_->call(wire::ReclaimSpace{}, {}, kFreezeTimeout));
  const uint64_t bytes = co_await machine().capture_bytes(into, environment_.disk.has_reflinks());
  const auto room = co_await offload([&] { return environment_.disk.promise(bytes); });
  co_await machine().begin_capture(into);
  if (then == AfterCapture::resume) {
    co_await finally(save_frozen(into), while_alive("the sandbox died", run_wake()));
  } else {
    co_await run_pause();
    co_await machine().capture_paused(into);
  }
  co_await machine().end_capture(into);
}

// A copy whose commands were not frozen would run them before it had randomness of its own.
Task<> Guest::save_frozen(const vm::CaptureTarget& into) {
  run_state_ = RunState::unknown;
  co_await agent_.call(wire::Freeze{});
  co_await stop_cpu();
  co_await machine().capture_paused(into);
}

Task<> Guest::check_features() {
  if (is_outdated_.has_value()) co_return;
  wire::Features features;
  const auto error = co_await attempt(store_result(shim_->call(wire::ListFeatures{}), features));
  // A shim that is older than the call has none of them.
  if (error && error->code() != Code::invalid_request) throw Error(*error);
  is_outdated_ = !features.missing_from(wire::Features::of_this_program().names).empty();
}

Task<wire::Health> Guest::read_health() {
  wire::Health health;
  const auto error = co_await attempt(store_result(shim_->call(wire::WatchHealth{}), health));
  if (error && error->code() != Code::invalid_request) throw Error(*error);
  co_return health;
}

void Guest::set_paused_for_space(bool paused) {
  paused_for_space_ = paused;
  agent_.set_paused(paused || is_paused());
}

void Guest::abandon() {
  abandoned_.set();
  agent_.cut_off(Error(Code::unreachable, "the sandbox was removed"));
}

// A VMM that its shim has stopped answers nothing, so an operation would otherwise wait for its time limit.
Task<> Guest::fail_when_stuck() {
  for (;;) {
    wire::Health health;
    co_await abandoned_.unless_set(discard_result(
        try_to("ask the shim of " + hostname_ + " how it is", store_result(read_health(), health))));
    if (abandoned_.is_set()) fail(Code::unreachable, "the sandbox was removed");
    if (health.paused_for_space) fail(Code::disk_full, "{}", kPausedForSpace);
    co_await sleep_for(1s);
  }
}

Task<> Guest::while_alive(std::string_view failure, Task<> work) {
  bool done = false;
  const auto error = co_await attempt(store_result(
      race(std::move(work), discard_result(race_with_head_start(1s, shim_->exited(), fail_when_stuck()))),
      done));
  if (done) co_return;
  // A VMM that fails closes its sockets a moment before its shim has noted why.
  if (error && (error->code() != Code::unreachable || !co_await race(shim_->exited(), sleep_for(2s))))
    throw Error(*error);
  const auto postmortem = co_await offload([&] { return vm::read_postmortem(shim_->folder()); });
  fail(Code::bad_peer, "{}: {}{}{}", failure, postmortem.cause,
       postmortem.console.empty() ? "" : ". Its last output:\n", join(postmortem.console, "\n"));
}

Task<> Guest::stop(Error reason) {
  agent_.cut_off(std::move(reason));
  co_await shim_->stop();
}

}  // namespace airlock::node
