// The part of Lifecycle that concerns a cluster: which host owns the sandbox, and how its files get to
// another.
#include "service/sandboxes/lifecycle.h"

namespace airlock::service {

void Lifecycle::require_owned() const {
  if (!is_owned()) fail(Code::sandbox_moved, "sandbox {} is no longer on this host", record_.id);
}

Task<> Lifecycle::save(SandboxRecord& next, std::optional<SandboxEvent> event, store::QuotaCheck check) {
  require_owned();
  const auto error = co_await attempt(store_.update(next, std::move(event), check));
  if (!error) co_return;
  if (error->code() == Code::sandbox_moved && record_.host) {
    has_left_ = true;
    note_change();
  }
  throw Error(*error);
}

bool Lifecycle::can_leave() const {
  return record_.host && is_at_rest(record_.state) && !guest_ &&
         (record_.is_in_bucket || record_.last_host != record_.host);
}

bool Lifecycle::needs_upload() const {
  return record_.host && is_owned() && is_at_rest(record_.state) && !can_leave();
}

void Lifecycle::note_stored_copy(const std::string& id, const SandboxRecord& captured) {
  if (record_.host && captured.folder == record_.folder) record_.diff_base = id;
}

Task<> Lifecycle::fetch_files() {
  if (!has_files()) {
    fail(Code::wrong_state,
         "the files of sandbox {} are only on the host {}, which is lost: bring that host back, or roll the "
         "sandbox back to a snapshot",
         record_.id, record_.last_host);
  }
  if (!record_.is_in_bucket) co_return;
  co_await offload_bulk([&, id = record_.folder, folder = current_folder()] {
    // What an earlier download has left was not flushed.
    remove_tree(folder);
    const auto draft = OwnedFolder::temporary(node_.layout().daemon_scratch());
    node_.artifacts().get_snapshot(id, draft.path());
    if (fs::create_directory(folder_)) sync_path(folder_.parent_path());
    fs::rename(draft.path(), folder);
  });
}

// Without the lock, a wake need not wait for the upload.
Task<> Lifecycle::upload_from(Path scratch, bool has_lock) {
  AsyncMutex::Guard lock = has_lock ? nullptr : co_await change_mutex_.lock();
  if (!needs_upload()) co_return;
  const SandboxRecord saved = record_;
  const bool is_dead = saved.state == SandboxState::dead;
  co_await offload([&] {
    if (!is_dead) return share_files(folder_ / saved.folder, scratch);
    for (const vm::Drive& drive : node::drives_of(saved)) {
      if (drive.file != vm::file::kModules)
        share_file(folder_ / saved.folder / drive.file, scratch / drive.file);
    }
  });
  lock.reset();

  co_await offload_bulk([&] {
    // A snapshot with no memory, which only a cold boot reads.
    if (is_dead) node::seal_capture(scratch, node::machine_spec_of(saved));
    node_.artifacts().put_snapshot(saved.folder, scratch, {saved.project, saved.diff_base});
  });
  co_await try_to("store the audit log of " + saved.id, store_.audit().ship(saved.project));

  if (!has_lock) lock = co_await change_mutex_.lock();
  if (!needs_upload() || record_.folder != saved.folder) co_return;
  SandboxRecord next = record_;
  next.is_in_bucket = true;
  co_await commit(std::move(next));
}

Task<> Lifecycle::make_durable() {
  const auto lock = co_await upload_mutex_.lock();
  while (needs_upload()) {
    const auto error = co_await attempt(shield(node_.with_scratch_folder(
        [this](Path scratch) { return upload_from(std::move(scratch), /*has_lock=*/false); })));
    if (error && needs_upload())
      fail(error->code(),
           "sandbox {} is {}, but so far only its host has it, and the upload will be tried again: {}",
           record_.id, name_of(record_.state), error->what());
  }
}

Task<> Lifecycle::keep_durable() {
  for (;;) {
    while (!needs_upload()) co_await wait_for_change(revision_);
    co_await make_durable();
  }
}

Task<> Lifecycle::run_release() {
  const auto lock = co_await record_mutex_.lock();
  has_left_ = true;
  note_change();
  // If this fails, the row stays this host's, and is loaded again later.
  co_await store_.query(&store::Catalog::release_sandbox, record_);
  co_await offload_bulk([&] { remove_tree(folder_); });
}

Task<> Lifecycle::release(std::function<bool()> is_wanted) {
  const auto lock = co_await change_mutex_.lock();
  if (is_owned() && !removed_ && can_leave() && !is_wanted()) co_await shield(run_release());
}

Task<> Lifecycle::evacuate(Cause cause) { return with_lock(run_evacuate(std::move(cause))); }

Task<> Lifecycle::run_evacuate(Cause cause) {
  const bool was_running = record_.state == SandboxState::running;
  // The guest keeps its room meanwhile, since a host that is drained gives out no more.
  reserved_ = footprint_of(record_);
  const ScopeExit release_room([this] {
    reserved_ = {};
    note_change();
  });
  if (record_.has_guest()) co_await run_suspend(cause);
  const auto error = co_await attempt(node_.with_scratch_folder(
      [this](Path scratch) { return upload_from(std::move(scratch), /*has_lock=*/true); }));
  if (error && was_running) co_await run_resume(cause);
  if (error) throw Error(*error);
  if (!can_leave()) fail(Code::wrong_state, "it is in the state {}", name_of(record_.state));
  co_await record_change({record_.id}, "move", cause);
  co_await try_to("store the audit log of " + record_.id, store_.audit().ship(record_.project));
  co_await run_release();
}

Task<> Lifecycle::surrender() {
  has_left_ = true;
  const auto guest = guest_;
  note_change();
  if (!guest) co_return;
  co_await shield(guest->stop(
      Error(Code::unavailable, "the sandbox's host was out of touch with its cluster for too long")));
}

// A gateway that lacks a change gets its deadline only together with that change.
Task<> Lifecycle::extend_host_lease() {
  const auto guest = guest_;
  if (!guest || gateway_is_stale_ || !is_owned()) co_return;
  const auto error = co_await attempt(discard_result(
      guest->shim().call(wire::ExtendHostLease{store_.hosts().lease_deadline().value()}, {}, 5s)));
  if (error && guest == guest_)
    report(fmt::format("cannot extend the lease of {}: {}", record_.id, error->what()));
}

}  // namespace airlock::service
