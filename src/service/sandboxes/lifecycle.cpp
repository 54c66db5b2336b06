#include "service/sandboxes/lifecycle.h"

#include "audit/journal.h"
#include "base/os/files.h"
#include "base/random.h"
#include "node/vm/postmortem.h"
#include "node/vm/shim_process.h"
#include "store/artifacts/manifest.h"

namespace airlock::service {
namespace {

using State = SandboxState;

// A shim that does not answer must not hold up the removal of its sandbox for long.
constexpr Duration kLastReadingTimeout = 1s;

void copy_access(const SandboxRecord& from, SandboxRecord& to) {
  const auto access_of = [](auto& record) {
    return std::tie(record.policy, record.presets, record.bindings, record.placeholders, record.header_rules,
                    record.previews, record.budgets);
  };
  access_of(to) = access_of(from);
}

}  // namespace

Lifecycle::Lifecycle(node::Node& node, SandboxStore& store, const GatewaySettings& gateway_settings,
                     SandboxRecord record, Quotas::Claim claim)
    : node_(node),
      store_(store),
      gateway_settings_(gateway_settings),
      record_(std::move(record)),
      claim_(std::move(claim)),
      folder_(node.layout().sandboxes() / record_.id) {}

Task<> Lifecycle::with_lock(Task<> change) {
  const auto lock = co_await change_mutex_.lock();
  if (removed_) fail(Code::sandbox_not_found, "sandbox {} has been removed", record_.id);
  require_owned();
  const ScopeExit alert([this] {
    if (!is_reconciled()) note_change();
  });
  co_await shield(std::move(change));
}

Task<> Lifecycle::recover() { return with_lock(run_recover()); }
Task<> Lifecycle::wait_for_pending_changes() {
  return is_owned() || has_left_ ? with_lock(yield()) : yield();
}
Task<> Lifecycle::pause(Cause cause) { return with_lock(run_pause(std::move(cause))); }
Task<> Lifecycle::suspend(Cause cause) { return with_lock(run_suspend(std::move(cause))); }
Task<> Lifecycle::resume(Cause cause) { return with_lock(run_resume(std::move(cause))); }
Task<> Lifecycle::boot_from_disk(Cause cause) { return with_lock(run_boot_from_disk(std::move(cause))); }
Task<> Lifecycle::resume_on_request(Cause cause) {
  if (const auto guest = guest_; is_paused_for_space()) {
    co_await guest->shim().call(wire::AllowMoreWrites{});
    co_await apply_health(guest, co_await guest->read_health());
  }
  co_await resume(cause);
}
Task<> Lifecycle::create(node::LaunchSpec launch_spec, std::optional<RequestRecord> request,
                         std::unique_ptr<node::Guest> pooled, Cause cause) {
  co_await with_lock(run_create(launch_spec, request, std::move(pooled), cause));
}
Task<> Lifecycle::roll_back(node::LaunchSpec launch_spec, Edit edit, Cause cause) {
  co_await with_lock(run_roll_back(launch_spec, edit, cause));
}
Task<> Lifecycle::update(Edit edit) { co_await with_lock(run_update(edit)); }

Task<> Lifecycle::expire(std::function<std::optional<Due>()> due) { co_await with_lock(run_expire(due)); }

Task<Lifecycle::Capture> Lifecycle::capture(Path into, Purpose purpose) {
  Capture result;
  co_await with_lock(run_capture(into, purpose, result));
  co_return result;
}

Task<> Lifecycle::remove(Cause cause, std::function<bool()> is_wanted) {
  AsyncMutex::Guard lock;
  co_await race(store_result(change_mutex_.lock(), lock), force_remove_after_timeout(is_wanted));
  if (!removed_) require_owned();
  if (!removed_ && (removal_forced_.is_set() || !is_wanted || !is_wanted()))
    co_await shield(run_remove(cause));
}

// A guest that does not answer must not hold up its own removal.
Task<> Lifecycle::force_remove_after_timeout(const std::function<bool()>& is_wanted) {
  do {
    // Such a guest may be writing out its volumes.
    co_await sleep_for(writes_volumes(record_.volumes) ? node::Guest::kFlushTimeout : 3s);
  } while (is_wanted && is_wanted());
  removal_forced_.set();
  if (guest_) guest_->abandon();
  co_await wait_forever();
}

Task<Lifecycle::GuestAccess> Lifecycle::ensure_running() {
  if (is_paused_for_space() && !co_await race(wait_for_space(), sleep_for(2s)))
    fail(Code::disk_full, "{}", node::kPausedForSpace);
  if (change_mutex_.is_locked() || record_.state != State::running || !guest_ || !is_reconciled())
    co_await resume({CauseKind::use});
  co_return GuestAccess{guest_, starting_calls_.enter()};
}

Task<> Lifecycle::wait_for_starting_calls() {
  if (starting_calls_.count() > 0) co_await race(starting_calls_.wait_until_empty(), sleep_for(10s));
}

Task<> Lifecycle::commit(SandboxRecord next, std::optional<SandboxEvent> event, Edit finish,
                         store::QuotaCheck check) {
  const auto lock = co_await record_mutex_.lock();
  copy_access(record_, next);
  next.revision = record_.revision;
  if (finish) finish(next);
  co_await save(next, event, check);
  has_been_announced_ = has_been_announced_ || event;
  record_ = std::move(next);
  note_change();
}

Task<> Lifecycle::update_access(Edit edit) {
  // It is not in the catalog yet.
  if (record_.state == State::creating) co_await wait_for_pending_changes();
  co_await shield(commit_access(edit));
}

Task<> Lifecycle::commit_access(const Edit& edit) {
  const auto lock = co_await record_mutex_.lock();
  if (record_.state == State::removing)
    fail(Code::sandbox_not_found, "sandbox {} has been removed", record_.id);
  SandboxRecord next = record_;
  edit(next);
  co_await save(next);
  record_.revision = next.revision;
  // The rest of the record may have changed meanwhile.
  copy_access(next, record_);
  note_change();
}

Task<> Lifecycle::commit_state(State state, std::optional<SandboxEvent> event) {
  SandboxRecord next = record_;
  next.state = state;
  co_await commit(std::move(next), std::move(event));
}

void Lifecycle::note_change() {
  claim_.set(removed_ || has_left_ ? Footprint() : larger_of(footprint_of(record_), reserved_));
  ++revision_;
  changed_.notify_all();
}

Task<> Lifecycle::wait_for_change(uint64_t revision) {
  while (revision_ == revision) co_await changed_.wait();
}

Task<> Lifecycle::wait_until_replaced(std::shared_ptr<node::Guest> guest) {
  while (guest_ == guest) co_await changed_.wait();
}

void Lifecycle::refuse(std::string_view action) const {
  if (record_.state == State::dead) {
    fail(Code::wrong_state,
         "sandbox {} is dead: {}. Its disk is kept, and airlock resume --cold boots the sandbox from that "
         "disk",
         record_.id, record_.cause_of_death);
  }
  fail(Code::wrong_state, "cannot {} sandbox {}: it is {}", action, record_.id, name_of(record_.state));
}

bool Lifecycle::is_reconciled() const {
  return !guest_ || (!gateway_is_stale_ && !needs_new_shim() &&
                     (record_.state == State::paused ? guest_->is_paused() : guest_->is_awake()));
}

Task<> Lifecycle::reconcile() {
  if (is_reconciled()) co_return;
  const auto error = co_await attempt(gateway_is_stale_ ? enforce_policy() : yield());
  if (record_.state == State::paused) {
    co_await guest_->pause();
  } else if (!guest_->is_awake()) {
    co_await guest_->wake();
  }
  if (std::exchange(may_have_failed_capture_, false)) co_await guest_->machine().clear_failed_capture();
  if (error) throw Error(*error);
}

// If `change` fails, the guest goes back to what the record says.
Task<> Lifecycle::reconcile_on_error(Task<> change) {
  const auto error = co_await attempt(std::move(change));
  if (!error) co_return;
  // If this fails too, watch() tries again.
  co_await try_to(fmt::format("bring {} back to its state", record_.id), reconcile());
  throw Error(*error);
}

Task<> Lifecycle::run_pause(Cause cause) {
  if (record_.state == State::paused || record_.state == State::suspended) co_return;
  if (record_.state != State::running) refuse("pause");
  co_await wait_for_starting_calls();
  co_await reconcile_on_error(guest_->pause());
  SandboxRecord next = record_;
  next.state = State::paused;
  next.commands_frozen = guest_->are_commands_frozen();
  co_await reconcile_on_error(commit(std::move(next), {{"paused", cause}}));
}

Task<> Lifecycle::run_suspend(Cause cause) {
  if (record_.state == State::suspended) co_return;
  if (!record_.has_guest()) refuse("suspend");
  co_await wait_for_starting_calls();
  co_await finally(reconcile_on_error(save_to_disk(cause)), remove_stale_folders());
}

Task<> Lifecycle::save_to_disk(Cause cause) {
  SandboxRecord next = record_;
  next.state = State::suspended;
  next.folder = random_id("saved-");
  if (next.e2b) next.e2b->paused_at = now_ms();
  const Path folder = folder_ / next.folder;
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_await guest_->capture({folder, /*with_volumes=*/true}, node::Guest::AfterCapture::stay_paused);
  next.commands_frozen = guest_->are_commands_frozen();
  co_await copy_findings_to(next);
  co_await offload_bulk([&] {
    node::seal_capture(folder, node::machine_spec_of(next));
    sync_path(folder_);
  });
  co_await store_usage();
  co_await commit(std::move(next), {{"suspended", cause}});
  const auto guest = std::exchange(guest_, nullptr);
  note_change();
  co_await guest->stop(
      cause.kind == CauseKind::drain
          ? Error(Code::unavailable, "the sandbox is moving to another host, where its commands go on")
          : Error(Code::wrong_state, "the sandbox was suspended; its commands go on when it resumes"));
}

Task<> Lifecycle::run_update(const Edit& edit) {
  SandboxRecord next = record_;
  edit(next);
  co_await commit(std::move(next));
}

Task<> Lifecycle::run_expire(const std::function<std::optional<Due>()>& due) {
  const auto next = due();
  if (!next || next->in > 0ms) co_return;
  const Cause cause = next->for_idleness ? Cause{CauseKind::idle, "it was idle"}
                                         : Cause{CauseKind::deadline, "its deadline passed"};
  if (next->action == Expiry::remove) co_return co_await run_remove(cause);
  co_await run_suspend(cause);
  co_await record_change({record_.id}, "suspend", cause);
}

Task<> Lifecycle::run_capture(const Path& into, Purpose purpose, Capture& result) {
  const bool is_asleep = record_.state == State::paused || record_.state == State::suspended;
  if (purpose != Purpose::backup && is_asleep && !record_.commands_frozen) {
    fail(Code::wrong_state,
         "sandbox {} did not answer when it was {}, so its commands were not frozen, and a copy would run "
         "them with the same randomness as the original: resume it first",
         record_.id, name_of(record_.state));
  }
  if (record_.state == State::suspended) co_await fetch_files();
  result = {record_, record_.state == State::suspended};
  if (record_.is_in_bucket) result.sandbox.diff_base = record_.folder;
  const bool with_volumes = purpose != Purpose::snapshot;
  if (result.sealed) {
    std::vector<std::string> unwanted;
    while (!with_volumes && unwanted.size() < record_.volumes.size())
      unwanted.push_back(wire::volume_drive(unwanted.size()));
    co_return co_await offload([&] {
      share_files(folder_ / result.sandbox.folder, into);
      store::drop_files(into, unwanted);
    });
  }
  if (!record_.has_guest()) refuse("capture");
  co_await wait_for_starting_calls();
  co_await reconcile();
  co_await guest_->capture(
      {into, with_volumes},
      is_asleep ? node::Guest::AfterCapture::stay_paused : node::Guest::AfterCapture::resume,
      purpose == Purpose::backup ? 3s : node::Guest::kFlushTimeout);
  co_await copy_findings_to(result.sandbox);
  // A fork must not get back what was revoked while the capture ran.
  copy_access(record_, result.sandbox);
  if (!is_asleep) result.sandbox.commands_frozen = true;
}

Task<> Lifecycle::run_remove(Cause cause) {
  guard_unsaved_volumes(cause);
  if ((record_.host || writes_volumes(record_.volumes)) && record_.state != State::removing) {
    // No removal begins while the cluster's database is away, since no client can then renew its lease. And a
    // sandbox that has given up a volume must never run again.
    co_await commit_state(State::removing);
  } else {
    // If the disk is too full to note this, removing is what will make room.
    co_await try_to("note the removal of " + record_.id, commit_state(State::removing));
  }
  record_.state = State::removing;
  co_await tear_down(std::move(cause));
}

Task<> Lifecycle::record_change(std::vector<std::string> logs, std::string action, const Cause& cause) {
  const json::object detail{
      {"id", record_.id}, {"name", to_json(record_.name)}, {"labels", to_json(record_.labels)}};
  AuditRecord entry =
      Actor{record_.project, cause.actor}.audit_record(AuditKind::sandbox, std::move(action), detail);
  entry.reason = cause.reason.value_or("");
  return store_.audit().append(record_.project, std::move(logs), std::move(entry));
}

Task<> Lifecycle::tear_down(Cause cause) {
  const bool never_ran = record_.state == State::creating || !has_been_announced_;
  const bool was_never_kept = never_ran || record_.is_temporary();
  record_.state = State::removing;
  const auto last_reading = never_ran ? std::nullopt : co_await read_usage(kLastReadingTimeout);
  if (!never_ran && !record_.folder.empty() && writes_volumes(record_.volumes))
    co_await detach_volumes(cause);
  record_.folder.clear();
  note_change();
  if (const auto guest = std::exchange(guest_, nullptr))
    co_await guest->stop(Error(Code::unreachable, "the sandbox was removed"));
  co_await remove_stale_folders();
  // A change of access that is being stored would otherwise bring the row back.
  const auto lock = co_await record_mutex_.lock();
  const SandboxRecord record = record_;
  co_await offload_bulk([&] {
    remove_tree(folder_);
    if (never_ran) return store_.audit().log(record.project, record.id).remove();
    store_.audit().note_removal(record.project, record.id, {record.name, record.labels});
  });
  using Key = store::Catalog::RequestKey;
  co_await store_.remove(record, was_never_kept ? Key::release : Key::keep,
                         has_been_announced_ ? std::optional<SandboxEvent>({"removed", cause}) : std::nullopt,
                         last_reading);
  if (!never_ran) co_await record_change({record_.id, ""}, "remove", cause);
  removed_ = true;
  note_change();
}

Task<> Lifecycle::remove_stale_folders() { co_await node_.shims().clear_subfolders(folder_, record_.folder); }

Task<> Lifecycle::run_recover() {
  if (record_.state == State::creating || record_.state == State::removing || record_.remove_on_disconnect)
    co_return co_await tear_down({CauseKind::recovery, "an earlier daemon left it to be removed"});
  if (record_.has_guest()) {
    guest_ = co_await node_.find_guest(current_folder(), record_);
    if (!guest_) co_await mark_dead(nullptr);
    // The last daemon may have died in the middle of a capture, or before it had told the gateway of a
    // change.
    gateway_is_stale_ = may_have_failed_capture_ = true;
  }
  co_await remove_stale_folders();
}

// Unlike a change it can be cancelled, so a guest that does not answer cannot hold up the daemon's end.
Task<> Lifecycle::lock_and_reconcile() {
  const auto lock = co_await change_mutex_.lock();
  co_await reconcile();
  co_await shield(replace_outdated_shim());
}

Task<> Lifecycle::reconcile_in_background() {
  if (is_reconciled() || is_paused_for_space() || has_left_) co_return co_await wait_for_change(revision_);
  const auto error = co_await attempt(lock_and_reconcile());
  if (!error || !guest_) co_return;

  report(fmt::format("cannot bring {} back to the state '{}': {}", record_.id, name_of(record_.state),
                     error->what()));
  co_await sleep_for(10s);
}

Task<> Lifecycle::watch() {
  while (!removed_ && !has_left_) {
    const auto guest = guest_;
    if (!guest) {
      co_await wait_for_change(revision_);
      continue;
    }
    if (!co_await race(guest->shim().exited(), reconcile_in_background())) continue;
    const auto lock = co_await change_mutex_.lock();
    if (guest == guest_ && !has_left_) co_await shield(mark_dead(guest));
  }
  if (!has_left_) co_return;
  co_await surrender();
  // A change that is under way still uses the guest. A later object for the same sandbox must not meet it
  // either.
  const auto lock = co_await change_mutex_.lock();
  guest_.reset();
  note_change();
}

Task<> Lifecycle::mark_dead(std::shared_ptr<node::Guest> guest) {
  vm::Postmortem postmortem{"its cause could not be read"};
  co_await try_to("learn why " + record_.id + " died",
                  offload([&, folder = current_folder(), log = audit::Log(audit_file())] {
                    vm::remove_leftover_cgroups(folder);
                    postmortem = vm::read_postmortem(folder);
                    audit::recover_journals(log);
                  }));
  if (guest) guest->agent().cut_off(Error(Code::unreachable, "the sandbox died: " + postmortem.cause));
  guest_.reset();
  record_.state = State::dead;
  record_.cause_of_death = postmortem.cause;
  if (!record_.damage) record_.damage = postmortem.damage;
  record_.last_console_lines = std::move(postmortem.console);
  note_change();
  const SandboxEvent died{"died", {CauseKind::incident, postmortem.cause}};
  // If this is not stored, the next daemon finds it dead for itself. In a cluster the disk's upload stores it
  // too.
  if (!co_await try_to("store that " + record_.id + " has died", commit(record_, died)))
    co_await store_.announce(record_, died);
}

}  // namespace airlock::service
