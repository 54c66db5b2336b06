#include "sandbox/instance.h"

#include "base/files.h"
#include "base/random.h"
#include "vm/initramfs.h"
#include "vm/postmortem.h"

namespace airlock::sandbox {
namespace {

// Generous, since an emulated CPU on a busy host is slow. A VMM that ends is noticed at once.
constexpr Duration kBootTimeout = 5min;

constexpr Duration kFreezeTimeout = 10s;

void lay_out_boot(Host& host, const LaunchSpec& launch_spec, const Path& folder) {
  const Path kernel = host.layout.kernels() / launch_spec.kernel;
  for (const char* name : {vm::file::kKernel, vm::file::kModules}) share_file(kernel / name, folder / name);
  vm::write_initramfs(host.agent, kernel, folder / vm::file::kInitramfs);
  if (launch_spec.folder) {
    share_file(*launch_spec.folder / vm::file::kImage, folder / vm::file::kImage);
    clone_file(*launch_spec.folder / vm::file::kDisk, folder / vm::file::kDisk);
  } else {
    share_file(host.layout.image(launch_spec.image), folder / vm::file::kImage);
    vm::create_disk(folder / vm::file::kDisk, launch_spec.size.disk_mib);
  }
}

Task<> start_then(Instance& instance, const LaunchSpec& launch_spec,
                  const std::function<Task<>(Instance&)>& work) {
  co_await instance.start(launch_spec);
  co_await work(instance);
}

Task<> run_in(Path folder, Host& host, const LaunchSpec& launch_spec,
              const std::function<Task<>(Instance&)>& work) {
  // Its gateway is never configured, and so serves nothing.
  const auto instance = co_await Instance::prepare(host, folder, launch_spec, "sandbox", "/dev/null");
  co_await finally(start_then(*instance, launch_spec, work),
                   instance->stop(Error(Code::unreachable, "its work is done")));
}

}  // namespace

uint64_t network_mib_for(const Host& host, const LaunchSpec& launch_spec) {
  return launch_spec.engine->limits_network() ? 0 : host.limits.network_mib_per_second;
}

Task<> clear_machine(Path folder) {
  if (const auto shim = co_await vm::Shim::find(folder)) co_await shim->stop();
  co_await offload([&] { remove_tree(folder); });
}

Task<> clear_machines(Path folder, std::string kept) {
  const auto stale_folders = co_await offload([&] {
    std::vector<Path> found;
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(folder, missing)) {
      if (entry.is_directory() && entry.path().filename() != kept) found.push_back(entry);
    }
    return found;
  });
  for (const auto& machine : stale_folders) co_await clear_machine(machine);
}

Task<> with_scratch_instance(Host& host, LaunchSpec launch_spec, std::function<Task<>(Instance&)> work) {
  co_await with_scratch_folder(
      host, [&](Path folder) { return run_in(std::move(folder), host, launch_spec, work); });
}

Instance::Instance(Host& host, std::unique_ptr<vm::Shim> shim, std::string engine, vm::Size size,
                   std::string hostname)
    : host_(host),
      shim_(std::move(shim)),
      engine_(std::move(engine)),
      size_(size),
      hostname_(std::move(hostname)),
      agent_(*shim_) {}

vm::Machine& Instance::machine() {
  if (!machine_) machine_ = host_.engines.named(engine_).machine(*shim_, size_);
  return *machine_;
}

Task<std::unique_ptr<Instance>> Instance::prepare(Host& host, Path folder, const LaunchSpec& launch_spec,
                                                  std::string hostname, std::optional<Path> audit_file) {
  const uint64_t network_mib = network_mib_for(host, launch_spec);
  auto shim = audit_file ? co_await take_spare_shim(host, folder, network_mib) : nullptr;
  // First, since a copy can take longer than a shim waits for its VMM.
  const auto error = co_await attempt(offload([&] {
    const auto room = host.disk.promise_clone_of(launch_spec.folder.value_or(folder) / vm::file::kDisk);
    if (launch_spec.how == store::StartedBy::boot) return lay_out_boot(host, launch_spec, folder);
    vm::copy_snapshot(launch_spec.folder.value(), folder);
  }));
  // It may have died while it waited.
  if (shim && (error || co_await attempt(shim->claim(*audit_file))))
    co_await std::exchange(shim, nullptr)->stop();
  if (error) throw Error(*error);
  if (!shim) shim = co_await start_shim(host, folder, network_mib, audit_file);
  auto instance = std::make_unique<Instance>(host, std::move(shim), launch_spec.engine->name(),
                                             launch_spec.size, hostname);
  instance->machine_ = launch_spec.engine->machine(instance->shim(), launch_spec.size);
  co_return instance;
}

Task<std::unique_ptr<Instance>> Instance::find(Host& host, Path folder, const store::SandboxRecord& sandbox) {
  auto shim = co_await vm::Shim::find(folder);
  if (!shim) co_return nullptr;
  auto instance = std::make_unique<Instance>(host, std::move(shim), sandbox.engine,
                                             size_of(machine_spec_of(sandbox)), sandbox.id);
  instance->is_outdated_.reset();
  // The record says so only from after its CPU has stopped until before it runs again.
  if (sandbox.state == store::SandboxState::paused) {
    instance->run_state_ = RunState::paused;
    instance->commands_frozen_ = sandbox.commands_frozen;
  }
  co_return instance;
}

Task<> Instance::start(LaunchSpec launch_spec) {
  const auto error = co_await attempt(while_alive("the sandbox did not start", run_start(launch_spec)));
  if (error && error->code() == Code::bad_peer && !launch_spec.version_mismatch_hint.empty())
    fail(Code::snapshot_incompatible, "the snapshot's memory cannot run here: {}; {}",
         launch_spec.version_mismatch_hint, error->what());
  if (error) throw Error(*error);
}

Task<> Instance::run_start(const LaunchSpec& launch_spec) {
  const Path& folder = shim_->folder();
  co_await both(start_machine(launch_spec), offload([&] {
                  for (const Path& path : {folder / vm::file::kDisk, folder, folder.parent_path()})
                    sync_path(path);
                }));
}

Task<> Instance::start_machine(const LaunchSpec& launch_spec) {
  if (launch_spec.how == store::StartedBy::restore) {
    co_await both(machine().restore(), agent_.refill_spare_sockets());
    running_since_ = SteadyClock::now();
  } else {
    co_await machine().boot();
    running_since_ = SteadyClock::now();
    co_await with_timeout(kBootTimeout, "the guest to boot", agent_.wait_until_listening());
  }
  co_await resync_guest();
  if (launch_spec.after_boot) co_await launch_spec.after_boot(agent_);
}

Task<> Instance::claim(Path folder, Path audit_file) {
  co_await shim_->move_to(folder);
  // It knows its VMM's socket by the old path.
  machine_.reset();
  co_await both(shim_->claim(audit_file), offload([&] { sync_path(folder.parent_path()); }));
}

Task<> Instance::resync_guest() {
  const Certificate& root = host_.authority.root();
  // The guest's clock is left behind by as long as the call took to reach it, so a slow one is repeated.
  // What counts as slow grows, or a busy host would only be made busier.
  for (int tries = 0; tries < 10; ++tries) {
    const auto call = co_await agent_.connect();
    const auto sent = SteadyClock::now();
    co_await call->begin(wire::Awaken{now_ns(), hostname_, to_base64(random_bytes(64)),
                                      shim_->folder().filename(), root.pem(), root.hashed_name()});
    if (elapsed_since(sent) < 500ms + tries * 100ms) break;
  }
  run_state_ = RunState::awake;
}

Task<> Instance::pause() {
  co_await while_alive("the sandbox died", flush_if_able(kFreezeTimeout));
  co_await while_alive("the sandbox died", run_pause());
}

Task<> Instance::flush_if_able(Duration timeout) {
  if (is_awake())
    co_await attempt(discard_result(with_timeout(timeout, "the guest to flush", agent_.call(wire::Flush{}))));
}

Task<> Instance::run_pause() {
  if (std::exchange(run_state_, RunState::unknown) != RunState::paused) {
    commands_frozen_ = !co_await attempt(
        discard_result(with_timeout(kFreezeTimeout, "the guest to freeze", agent_.call(wire::Freeze{}))));
  }
  co_await stop_cpu();
}

Task<> Instance::pause_unfrozen() {
  commands_frozen_ = false;
  co_await stop_cpu();
}

Task<> Instance::stop_cpu() {
  run_state_ = RunState::unknown;
  co_await machine().pause();
  agent_.set_paused(true);
  run_state_ = RunState::paused;
}

Task<> Instance::wake() { return while_alive("the sandbox died", run_wake()); }

Task<> Instance::run_wake() {
  run_state_ = RunState::unknown;
  co_await machine().resume();
  running_since_ = SteadyClock::now();
  agent_.set_paused(false);
  co_await resync_guest();
}

Task<> Instance::capture(Path into, AfterCapture then, Duration flush_timeout) {
  const auto error =
      co_await attempt(while_alive("the sandbox died", run_capture(into, then, flush_timeout)));
  if (!error) co_return;
  co_await machine().clear_failed_capture();
  throw Error(*error);
}

Task<> Instance::run_capture(const Path& into, AfterCapture then, Duration flush_timeout) {
  // Before the flush too, which on a full disk would have the guest paused.
  co_await offload([&] { host_.disk.promise(0); });
  co_await flush_if_able(flush_timeout);
  // What the guest has freed would stay taken for as long as it is suspended.
  if (then == AfterCapture::stay_paused && is_awake())
    co_await attempt(discard_result(shim_->call(wire::ReclaimSpace{}, {}, kFreezeTimeout)));
  const uint64_t bytes = co_await machine().capture_bytes(host_.disk.has_reflinks());
  const auto room = co_await offload([&] { return host_.disk.promise(bytes); });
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
Task<> Instance::save_frozen(const Path& into) {
  run_state_ = RunState::unknown;
  co_await agent_.call(wire::Freeze{});
  co_await stop_cpu();
  co_await machine().capture_paused(into);
}

Task<> Instance::check_features() {
  if (is_outdated_.has_value()) co_return;
  wire::Features features;
  const auto error = co_await attempt(store_result(shim_->call(wire::ListFeatures{}), features));
  // A shim that is older than the call has none of them.
  if (error && error->code() != Code::invalid_request) throw Error(*error);
  is_outdated_ = !features.missing_from(wire::Features::of_this_program().names).empty();
}

Task<wire::Health> Instance::read_health() {
  wire::Health health;
  const auto error = co_await attempt(store_result(shim_->call(wire::WatchHealth{}), health));
  if (error && error->code() != Code::invalid_request) throw Error(*error);
  co_return health;
}

void Instance::set_paused_for_space(bool paused) {
  paused_for_space_ = paused;
  agent_.set_paused(paused || is_paused());
}

void Instance::abandon() {
  abandoned_.set();
  agent_.cut_off(Error(Code::unreachable, "the sandbox was removed"));
}

// A VMM that its shim has stopped answers nothing, so an operation would otherwise wait for its time limit.
Task<> Instance::fail_when_stuck() {
  for (;;) {
    wire::Health health;
    co_await abandoned_.unless_set(discard_result(attempt(store_result(read_health(), health))));
    if (abandoned_.is_set()) fail(Code::unreachable, "the sandbox was removed");
    if (health.paused_for_space) fail(Code::disk_full, "{}", kPausedForSpace);
    co_await sleep_for(1s);
  }
}

Task<> Instance::while_alive(std::string_view failure, Task<> work) {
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

Task<> Instance::stop(Error reason) {
  agent_.cut_off(std::move(reason));
  co_await shim_->stop();
}

}  // namespace airlock::sandbox
