#include "sandbox/trial.h"

#include "base/files.h"

namespace airlock::sandbox {
namespace {

Task<> try_boot(Instance& instance, const BootPlan& plan, const Path& snapshot) {
  // Working KVM takes a second or two. Broken KVM can crawl for minutes without failing.
  co_await with_timeout(20s, "a guest to boot within 20 s", instance.boot(plan, kScratchHostname));
  co_await instance.capture(snapshot, kScratchHostname);
}

}  // namespace

Task<> try_engine(Host& host, BootPlan plan) {
  const auto snapshot =
      co_await offload([&] { return OwnedFolder::temporary(host.layout.daemon_scratch()); });
  co_await with_scratch_instance(
      host, plan, [&](Instance& instance) { return try_boot(instance, plan, snapshot.path()); });
  co_await with_scratch_instance(
      host, plan, [&](Instance& instance) { return instance.restore(snapshot.path(), kScratchHostname); });
}

}  // namespace airlock::sandbox
