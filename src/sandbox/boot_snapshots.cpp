#include "sandbox/boot_snapshots.h"

#include <algorithm>

#include "base/arch.h"
#include "base/files.h"
#include "base/random.h"

namespace airlock::sandbox {
namespace {

constexpr size_t kKeptSnapshots = 16;

// Says what a snapshot was made from and by. It holds no policy, no secret and no host path.
struct Manifest {
  int version = 1;
  std::string architecture{arch::kName};
  std::string engine;
  std::string engine_version;
  std::string cpu;
  std::string kernel;
  std::vector<std::string> layers;
  vm::Size size;
};
BOOST_DESCRIBE_STRUCT(Manifest, (),
                      (version, architecture, engine, engine_version, cpu, kernel, layers, size))

Task<> run_to_end(vm::Agent& agent, std::vector<std::string> argv) {
  const auto call = co_await agent.connect();
  co_await call->begin(wire::StartCommand{.id = random_id("warm"),
                                          .argv = std::move(argv),
                                          .timeout_ms = 120'000,
                                          .follow = true,
                                          .unlisted = true});
  while ((co_await call->next_output()).kind != vm::OutputEvent::end) {
  }
}

Task<> boot_and_capture(Instance& instance, const BootPlan& plan, const Path& into) {
  co_await instance.boot(plan, kScratchHostname);
  if (!plan.source.warm_up.empty())
    co_await with_timeout(3min, "the warm-up command", run_to_end(instance.agent(), plan.source.warm_up));
  co_await instance.capture(into, kScratchHostname);
}

}  // namespace

BootSnapshots::BootSnapshots(Host& host)
    : host_(host),
      maker_(sha256(join({AIRLOCK_VERSION, host_cpu(), host_kernel(), sha256(host.agent),
                          host.authority.root().pem()},
                         "\n"))
                 .substr(0, 16)) {}

Task<Path> BootSnapshots::get(BootPlan plan) {
  const std::string recipe = join({plan.source.image, encode(plan.source.warm_up), plan.kernel,
                                   encode(plan.size), plan.engine->name(), plan.engine->version()},
                                  "\n");
  Path folder = host_.layout.boot_snapshots() / (maker_ + "-" + sha256(recipe).substr(0, 16));
  const auto turn = co_await builds_[folder].lock();
  const bool cached = co_await offload([&] {
    const std::scoped_lock lock(folders_mutex_);
    std::error_code missing;
    fs::last_write_time(folder, fs::file_time_type::clock::now(), missing);
    return !missing;
  });
  if (!cached) co_await build(plan, folder);
  co_return folder;
}

Task<> BootSnapshots::build(const BootPlan& plan, const Path& folder) {
  const auto draft = co_await offload([&] { return OwnedFolder::temporary(host_.layout.daemon_scratch()); });
  co_await with_scratch_instance(
      host_, plan, [&](Instance& instance) { return boot_and_capture(instance, plan, draft.path()); });
  co_await offload([&] {
    const Manifest manifest{.engine = plan.engine->name(),
                            .engine_version = plan.engine->version(),
                            .cpu = host_cpu(),
                            .kernel = plan.kernel,
                            .layers = {plan.source.image},
                            .size = plan.size};
    write_file(draft.path() / "manifest.json", encode(manifest));
    publish_folder(draft.path(), folder);
    prune();
  });
}

void BootSnapshots::prune() {
  const std::scoped_lock lock(folders_mutex_);
  std::vector<Path> folders{fs::directory_iterator(host_.layout.boot_snapshots()), {}};
  std::ranges::sort(folders, std::greater(), [](const Path& folder) { return fs::last_write_time(folder); });
  size_t kept = 0;
  for (const auto& folder : folders) {
    // A create may still be linking to one that was chosen a moment ago.
    const bool recent = fs::file_time_type::clock::now() - fs::last_write_time(folder) < 5min;
    if (folder.filename().native().starts_with(maker_) && (++kept <= kKeptSnapshots || recent)) continue;
    discard(folder);
  }
}

void BootSnapshots::discard(const Path& folder) const {
  // Moved first, so that a crash cannot leave half a snapshot under its name.
  const auto bin = OwnedFolder::temporary(host_.layout.daemon_scratch());
  std::error_code already_gone;
  fs::rename(folder, bin.path() / "old", already_gone);
}

}  // namespace airlock::sandbox
