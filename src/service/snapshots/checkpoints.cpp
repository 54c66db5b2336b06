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
  // A checkpoint is for the loss of a host, which would take the volumes' latest content too.
  for (const VolumeMount& mount : VolumeMounts(sandbox.record().volumes)) {
    if (mount.is_written() && catalog_.is_shared()) co_await sandbox.save_volume(mount.volume, cause);
  }
  for (const auto& older : (co_await list(record.project, {record.sandbox}, {.limit = INT32_MAX})).items) {
    if (older.is_checkpoint && older.created_at < record.created_at)
      co_await try_to(
          "remove the checkpoint " + older.id,
          remove(older.project, older.id, {CauseKind::checkpoint, "there is a later checkpoint"}));
  }
}

Task<> Snapshots::keep_checkpoints_of(Lifecycle& sandbox) {
  while (sandbox.record().lifetime.checkpoint_every_ms == 0)
    co_await sandbox.wait_for_change(sandbox.revision());
  // Not from now: a sandbox that is suspended or moved more often than its interval would never get one.
  const auto latest =
      co_await offload_query([&, id = sandbox.record().id] { return catalog_.latest_snapshot_of(id); });
  bool has_failed = false;
  for (int64_t last = latest ? latest->created_at : sandbox.record().created_at;;) {
    const Duration every(sandbox.record().lifetime.checkpoint_every_ms);
    const Duration age(now_ms() - last);
    if (every == 0ms || sandbox.visible_state() != SandboxState::running) {
      co_await sandbox.wait_for_change(sandbox.revision());
    } else if (age < every) {
      co_await race(sandbox.wait_for_change(sandbox.revision()), sleep_for(every - age));
    } else {
      const auto error = co_await attempt(shield(take_checkpoint(sandbox)));
      // From the end of the last one, so that a slow checkpoint leaves the guest time to run.
      last = now_ms();
      if (error && !has_failed && sandbox.guest())
        co_await sandbox.report_incident("checkpoint_failed", error->what(), CauseKind::checkpoint);
      has_failed = error.has_value();
    }
  }
}

}  // namespace airlock::service
