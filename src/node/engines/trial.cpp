#include "node/engines/trial.h"

namespace airlock::node {
namespace {

Task<> capture_booted(Guest& guest, const Path& snapshot, Event& booted) {
  booted.set();
  co_await guest.capture({snapshot}, Guest::AfterCapture::stay_paused);
}

Task<> try_with(Path snapshot, Node& node, const LaunchSpec& boot) {
  Event booted;
  const Duration limit = node.engines().options().trial_timeout;
  const std::string what = fmt::format("a guest to boot within {} s", limit / 1s);
  co_await both(
      node.with_scratch_guest(boot, [&](Guest& guest) { return capture_booted(guest, snapshot, booted); }),
      with_timeout(limit, what, booted.wait()));
  co_await node.with_scratch_guest(boot.restoring(snapshot), [](Guest&) { return yield(); });
}

}  // namespace

Task<> try_engine(Node& node, LaunchSpec boot) {
  co_await node.with_scratch_folder([&](Path snapshot) { return try_with(std::move(snapshot), node, boot); });
}

}  // namespace airlock::node
