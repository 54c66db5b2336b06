#include "sandbox/boot_snapshots.h"

#include <algorithm>

#include "base/digest.h"
#include "base/files.h"
#include "base/random.h"

namespace airlock::sandbox {
namespace {

constexpr size_t kKeptSnapshots = 16;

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

Task<> warm_and_capture(Instance& instance, const std::vector<std::string>& warm_up, const Path& into) {
  if (!warm_up.empty())
    co_await with_timeout(3min, "the warm-up command", run_to_end(instance.agent(), warm_up));
  co_await instance.capture(into, Instance::Then::go_on);
}

}  // namespace

BootSnapshots::BootSnapshots(Host& host)
    : host_(host),
      maker_(sha256(join({AIRLOCK_VERSION, host_cpu(), host_kernel(), sha256(host.agent),
                          host.authority.root().pem()},
                         "\n"))
                 .substr(0, 16)) {}

Task<Origin> BootSnapshots::get(Origin boot, std::vector<std::string> warm_up) {
  const std::string recipe = join({boot.image, encode(warm_up), boot.kernel, encode(boot.size),
                                   boot.engine->name(), boot.engine->version()},
                                  "\n");
  Path folder = host_.layout.boot_snapshots() / (maker_ + "-" + sha256(recipe).substr(0, 16));
  const auto turn = co_await builds_[folder].lock();
  const bool cached = co_await offload([&] {
    const std::scoped_lock lock(folders_mutex_);
    std::error_code missing;
    fs::last_write_time(folder, fs::file_time_type::clock::now(), missing);
    return !missing;
  });
  if (!cached)
    co_await with_scratch_folder(host_,
                                 [&](Path draft) { return build(std::move(draft), boot, warm_up, folder); });
  co_return boot.restoring(folder);
}

Task<> BootSnapshots::build(Path draft, const Origin& boot, const std::vector<std::string>& warm_up,
                            const Path& folder) {
  co_await with_scratch_instance(host_, boot,
                                 [&](Instance& guest) { return warm_and_capture(guest, warm_up, draft); });
  co_await offload([&] {
    store::seal_snapshot(draft, boot.maker(), own_files());
    publish_folder(draft, folder);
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
