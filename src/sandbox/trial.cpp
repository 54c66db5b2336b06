#include "sandbox/trial.h"

namespace airlock::sandbox {
namespace {

Task<> capture_booted(Instance& instance, const Path& snapshot, Event& booted) {
  booted.set();
  co_await instance.capture(snapshot, Instance::AfterCapture::stay_paused);
}

Task<> try_with(Path snapshot, Host& host, const LaunchSpec& boot) {
  Event booted;
  const Duration limit = host.engines.options().trial_timeout;
  const std::string what = fmt::format("a guest to boot within {} s", limit / 1s);
  co_await both(with_scratch_instance(
                    host, boot, [&](Instance& guest) { return capture_booted(guest, snapshot, booted); }),
                with_timeout(limit, what, booted.wait()));
  co_await with_scratch_instance(host, boot.restoring(snapshot), [](Instance&) { return yield(); });
}

}  // namespace

Task<> try_engine(Host& host, LaunchSpec boot) {
  co_await with_scratch_folder(host,
                               [&](Path snapshot) { return try_with(std::move(snapshot), host, boot); });
}

}  // namespace airlock::sandbox
