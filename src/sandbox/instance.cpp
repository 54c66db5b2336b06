#include "sandbox/instance.h"

#include "base/files.h"
#include "base/random.h"
#include "vm/initramfs.h"

namespace airlock::sandbox {
namespace {

// Generous, since an emulated CPU on a busy host is slow. A VMM that ends is noticed at once.
constexpr Duration kBootPatience = 5min;

}  // namespace

Task<> with_scratch_instance(Host& host, BootPlan plan, std::function<Task<>(Instance&)> work) {
  std::optional<OwnedFolder> folder(
      co_await offload([&] { return OwnedFolder::temporary(host.layout.daemon_scratch()); }));
  // Its gateway is never configured, and so serves nothing.
  const auto instance = co_await Instance::prepare(host, folder->path(), plan);
  co_await finally(work(*instance), instance->stop("its work is done"));
  co_await offload([&] { folder.reset(); });
}

Instance::Instance(Host& host, std::unique_ptr<vm::Shim> shim, std::string engine, vm::Size size)
    : host_(host), shim_(std::move(shim)), engine_(std::move(engine)), size_(size), agent_(*shim_) {}

vm::Machine& Instance::machine() {
  if (!machine_) machine_ = host_.engines.named(engine_).machine(*shim_, size_);
  return *machine_;
}

Task<std::unique_ptr<Instance>> Instance::prepare(Host& host, Path folder, const BootPlan& plan) {
  auto shim = co_await vm::Shim::spawn(companion_program("airlock-shim"), folder);
  const wire::Prepare request{companion_program("airlock-gateway"), host.egress,
                              plan.engine->limits_network() ? 0 : host.limits.network_mib};
  if (const auto error = co_await attempt(discard_result(shim->call(request)))) {
    co_await shim->stop();
    throw Error(*error);
  }
  co_return std::make_unique<Instance>(host, std::move(shim), plan.engine->name(), plan.size);
}

Task<std::unique_ptr<Instance>> Instance::find(Host& host, Path folder, std::string engine, vm::Size size) {
  auto shim = co_await vm::Shim::find(folder);
  co_return shim ? std::make_unique<Instance>(host, std::move(shim), std::move(engine), size) : nullptr;
}

Task<> Instance::boot(BootPlan plan, std::string hostname) { co_await while_alive(run_boot(plan, hostname)); }

Task<> Instance::restore(Path snapshot, std::string hostname) {
  co_await while_alive(run_restore(snapshot, hostname));
}

Task<> Instance::run_boot(const BootPlan& plan, const std::string& hostname) {
  co_await offload([&] {
    const Path& folder = shim_->folder();
    const Path kernel = host_.layout.kernels() / plan.kernel;
    for (const char* name : {vm::file::kKernel, vm::file::kModules}) share_file(kernel / name, folder / name);
    share_file(host_.layout.image(plan.source.image), folder / vm::file::kImage);
    vm::write_initramfs(host_.agent, kernel, folder / vm::file::kInitramfs);
    vm::create_disk(folder / vm::file::kDisk, plan.size.disk_mib);
  });
  co_await machine().boot();
  co_await with_timeout(kBootPatience, "the guest to boot", agent_.wait_until_listening());
  const Certificate& root = host_.authority.root();
  co_await agent_.call(wire::Initialize{root.pem(), root.hashed_name()});
  co_await awaken(hostname);
}

Task<> Instance::run_restore(const Path& snapshot, const std::string& hostname) {
  co_await offload([&] { vm::copy_snapshot(snapshot, shim_->folder()); });
  co_await machine().restore();
  co_await awaken(hostname);
}

Task<> Instance::awaken(const std::string& hostname) {
  // The time is read after connecting, which is the slow part.
  const auto call = co_await agent_.connect();
  co_await call->begin(wire::Awaken{now_ns(), hostname, to_base64(random_bytes(64))});
}

Task<> Instance::while_alive(Task<> start) {
  bool started = false;
  const auto error = co_await attempt(store_result(race(std::move(start), shim_->exited()), started));
  if (started) co_return;
  // A VMM that fails closes its sockets a moment before its shim has noted why.
  if (error && (error->code() != Code::unreachable || !co_await race(shim_->exited(), sleep_for(2s))))
    throw Error(*error);
  const auto postmortem = co_await offload([&] { return vm::read_postmortem(shim_->folder()); });
  fail(Code::bad_peer, "the sandbox did not start: {}. Its last output:\n{}", postmortem.cause,
       join(postmortem.console, "\n"));
}

Task<> Instance::capture(Path into, std::string hostname) {
  co_await agent_.call(wire::Freeze{});
  co_await finally(machine().capture(into), awaken(hostname));
}

Task<> Instance::stop(std::string reason) {
  agent_.cut_off(std::move(reason));
  co_await shim_->stop();
}

}  // namespace airlock::sandbox
