// The part of Snapshots that takes a sandbox's regular checkpoints.
#include "service/snapshots/snapshots.h"

namespace airlock::service {

Task<> Snapshots::take_checkpoint(Lifecycle& sandbox) {
  const Cause cause{CauseKind::checkpoint, "a checkpoint was due"};
  SnapshotRecord record =
      co_await plan(sandbox.record().project, {.labels = {{"airlock.checkpoint", "true"}}});
  record.is_checkpoint = true;
  co_await node_.with_scratch_folder(
      [&](Path draft) { return capture(std::move(draft), sandbox, record, cause); });
  for (const auto& older : (co_await list(record.project, {record.sandbox}, {.limit = INT32_MAX})).items) {
    if (older.is_checkpoint && older.id != record.id)
      co_await try_to(
          "remove the checkpoint " + older.id,
          remove(older.project, older.id, {CauseKind::checkpoint, "there is a later checkpoint"}));
  }
}

Task<> Snapshots::keep_checkpoints_of(Lifecycle& sandbox) {
  bool has_failed = false;
  for (auto last = SteadyClock::now();;) {
    const Duration every(sandbox.record().lifetime.checkpoint_every_ms);
    if (every == 0ms || sandbox.visible_state() != SandboxState::running) {
      co_await sandbox.wait_for_change(sandbox.revision());
    } else if (elapsed_since(last) < every) {
      co_await race(sandbox.wait_for_change(sandbox.revision()), sleep_for(every - elapsed_since(last)));
    } else {
      const auto error = co_await attempt(shield(take_checkpoint(sandbox)));
      // From the end of the last one, so that a slow checkpoint leaves the guest time to run.
      last = SteadyClock::now();
      if (error && !has_failed && sandbox.guest())
        co_await sandbox.report_incident("checkpoint_failed", error->what(), CauseKind::checkpoint);
      has_failed = error.has_value();
    }
  }
}

}  // namespace airlock::service
