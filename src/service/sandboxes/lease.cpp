#include "service/sandboxes/lease.h"

#include "service/sandboxes/sandbox.h"

namespace airlock::service {
namespace {

constexpr Duration kCheckTimeout = 2min;

Task<> run_lease_check(Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  auto attachment = co_await sandbox.start_command(
      {record.project, kHostName},
      {.argv = record.lease_check, .user = "0", .timeout_ms = kCheckTimeout.count(), .follow = true});
  OutputEvent event;
  while ((event = co_await attachment.next()).kind != OutputEvent::exit) {
  }
  if (event.status.exit_code != 0)
    fail(Code::wrong_state, "it exited with status {}", event.status.exit_code);
}

}  // namespace

Lease::Hold Lease::hold(Duration grace) {
  state_->grace = grace;
  state_->begun.set();
  return Hold(state_);
}

Duration Lease::time_left(const Sandbox& sandbox) const {
  if (!sandbox.record().is_temporary() || state_->holds.count() > 0) return Duration::max();
  return std::max(Duration(sandbox.record().lease_ms), state_->grace) -
         elapsed_since(state_->holds.last_left());
}

Task<> Lease::enforce(Sandbox& sandbox) {
  co_await state_->begun.wait();
  while (sandbox.record().is_temporary() && !sandbox.life().is_removed()) {
    co_await state_->holds.wait_until_empty();
    if (const Duration left = time_left(sandbox); left > 0ms) {
      co_await sleep_for(std::min<Duration>(left, 1s));
    } else {
      co_await expire(sandbox);
    }
  }
  co_await wait_forever();
}

Task<> Lease::expire(Sandbox& sandbox) {
  const auto is_wanted = [&] { return time_left(sandbox) > 0ms; };
  std::optional<Error> failure;
  if (!sandbox.record().lease_check.empty()) failure = co_await attempt(run_lease_check(sandbox));
  if (!failure)
    co_return co_await sandbox.life().remove({CauseKind::disconnect, "its lease ran out"}, is_wanted);
  if (is_wanted()) co_return;
  co_await sandbox.life().update([](SandboxRecord& record) {
    record.lease_ms = 0;
    record.lease_check.clear();
  });
  co_await sandbox.life().report_incident(
      "abandoned",
      fmt::format(
          "its client has gone, and it is kept since it may have unsaved work (its lease's check: {})",
          failure->what()),
      CauseKind::disconnect);
  co_await try_to(fmt::format("suspend {}, whose client has gone", sandbox.record().id),
                  sandbox.life().suspend({CauseKind::disconnect, "its client has gone"}));
}

}  // namespace airlock::service
