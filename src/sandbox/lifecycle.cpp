#include "sandbox/lifecycle.h"

#include "audit/journal.h"
#include "base/files.h"
#include "base/random.h"
#include "vm/postmortem.h"

namespace airlock::sandbox {
namespace {

using State = store::SandboxState;

void describe_guest(store::SandboxRecord& record, const LaunchSpec& launch_spec) {
  record.started_by = launch_spec.how;
  record.image = launch_spec.image;
  record.kernel = launch_spec.kernel;
  record.cpus = launch_spec.size.cpus;
  record.memory_mib = launch_spec.size.memory_mib;
  record.disk_mib = launch_spec.size.disk_mib;
  record.engine = launch_spec.engine->name();
  record.engine_version = launch_spec.engine->version();
  record.kvm = launch_spec.engine->uses_kvm();
  record.fallback_reason =
      launch_spec.fallback_reason.empty() ? std::nullopt : std::optional(launch_spec.fallback_reason);
  record.cause_of_death.clear();
  record.last_console_lines.clear();
}

bool is_want_of_room(Code code) {
  return code == Code::disk_full || code == Code::quota_exceeded || code == Code::host_full ||
         code == Code::insufficient_resources;
}

void copy_access(const store::SandboxRecord& from, store::SandboxRecord& to) {
  const auto access_of = [](auto& record) {
    return std::tie(record.policy, record.presets, record.bindings, record.placeholders, record.header_rules,
                    record.previews);
  };
  access_of(to) = access_of(from);
}

}  // namespace

Lifecycle::Lifecycle(Host& host, store::SandboxRecord record, Quotas::Claim claim)
    : host_(host),
      record_(std::move(record)),
      claim_(std::move(claim)),
      folder_(host.layout.sandboxes() / record_.id) {}

Task<> Lifecycle::with_lock(Task<> change) {
  const auto lock = co_await change_mutex_.lock();
  if (removed_) fail(Code::sandbox_not_found, "sandbox {} has been removed", record_.id);
  const ScopeExit alert([this] {
    if (!is_reconciled()) note_change();
  });
  co_await shield(std::move(change));
}

Task<> Lifecycle::recover() { return with_lock(run_recover()); }
Task<> Lifecycle::wait_for_pending_changes() { return with_lock(yield()); }
Task<> Lifecycle::pause() { return with_lock(run_pause()); }
Task<> Lifecycle::suspend() { return with_lock(run_suspend()); }
Task<> Lifecycle::resume() { return with_lock(run_resume()); }
Task<> Lifecycle::boot_from_disk() { return with_lock(run_boot_from_disk()); }
Task<> Lifecycle::resume_on_request() {
  if (const auto instance = instance_; is_paused_for_space()) {
    co_await instance->shim().call(wire::AllowMoreWrites{});
    co_await apply_health(instance, co_await instance->read_health());
  }
  co_await resume();
}
Task<> Lifecycle::create(LaunchSpec launch_spec, std::optional<store::RequestRecord> request,
                         std::unique_ptr<Instance> pooled) {
  co_await with_lock(run_create(launch_spec, request, std::move(pooled)));
}
Task<> Lifecycle::roll_back(LaunchSpec launch_spec, Edit edit) {
  co_await with_lock(run_roll_back(launch_spec, edit));
}
Task<> Lifecycle::update(Edit edit) { co_await with_lock(run_update(edit)); }

Task<> Lifecycle::expire(std::function<std::optional<Due>()> due) { co_await with_lock(run_expire(due)); }

Task<Lifecycle::Capture> Lifecycle::capture(Path into, Purpose purpose) {
  Capture result;
  co_await with_lock(run_capture(into, purpose, result));
  co_return result;
}

Task<> Lifecycle::remove(Removal removal, std::function<bool()> is_wanted) {
  AsyncMutex::Guard lock;
  co_await race(store_result(change_mutex_.lock(), lock), force_remove_after_timeout(is_wanted));
  if (!removed_ && (removal_forced_.is_set() || !is_wanted || !is_wanted()))
    co_await shield(run_remove(removal));
}

// A guest that does not answer must not hold up its own removal.
Task<> Lifecycle::force_remove_after_timeout(const std::function<bool()>& is_wanted) {
  do {
    co_await sleep_for(3s);
  } while (is_wanted && is_wanted());
  removal_forced_.set();
  if (instance_) instance_->abandon();
  co_await wait_forever();
}

Task<Lifecycle::GuestAccess> Lifecycle::ensure_running() {
  if (is_paused_for_space() && !co_await race(wait_for_space(), sleep_for(2s)))
    fail(Code::disk_full, "{}", kPausedForSpace);
  if (change_mutex_.is_locked() || record_.state != State::running || !is_reconciled()) co_await resume();
  co_return GuestAccess{instance_, starting_calls_.enter()};
}

Task<> Lifecycle::wait_for_starting_calls() {
  if (starting_calls_.count() > 0) co_await race(starting_calls_.wait_until_empty(), sleep_for(10s));
}

Task<> Lifecycle::commit(store::SandboxRecord next, Edit finish) {
  const auto lock = co_await record_mutex_.lock();
  copy_access(record_, next);
  if (finish) finish(next);
  co_await offload([&] { host_.catalog.save(next); });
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
  store::SandboxRecord next = record_;
  edit(next);
  co_await offload([&] { host_.catalog.save(next); });
  // The rest of the record may have changed meanwhile.
  copy_access(next, record_);
  note_change();
}

Task<> Lifecycle::commit_state(State state) {
  store::SandboxRecord next = record_;
  next.state = state;
  co_await commit(std::move(next));
}

void Lifecycle::note_change() {
  claim_.set(removed_ ? Footprint() : larger_of(footprint_of(record_), reserved_));
  ++revision_;
  changed_.notify_all();
}

void Lifecycle::announce(std::string_view change) {
  host_.events.add(record_.project, fmt::format("sandbox.{}", change), record_.id, record_.name);
}

Task<> Lifecycle::wait_for_change(uint64_t revision) {
  while (revision_ == revision) co_await changed_.wait();
}

Task<> Lifecycle::wait_until_replaced(std::shared_ptr<Instance> instance) {
  while (instance_ == instance) co_await changed_.wait();
}

void Lifecycle::refuse(std::string_view action) const {
  if (record_.state == State::dead) {
    fail(Code::wrong_state, "sandbox {} is dead: {}. Its disk is kept, and airlock resume --cold boots that",
         record_.id, record_.cause_of_death);
  }
  fail(Code::wrong_state, "cannot {} sandbox {}: it is {}", action, record_.id, name_of(record_.state));
}

Task<> Lifecycle::enter_in_catalog(const std::optional<store::RequestRecord>& request) {
  co_await offload([&, record = record_] {
    host_.catalog.save(record);
    if (request && host_.catalog.claim_request(*request).result != record.id)
      fail(Code::idempotency_conflict, "this idempotency key was used for another request");
    host_.audit.create(record.project, record.id);
    OwnedFolder::create(folder_).keep();
    sync_path(folder_.parent_path());
  });
}

// One that has died while it waited is left out, and the sandbox then has no guest yet.
Task<> Lifecycle::adopt(std::unique_ptr<Instance> pooled) {
  store::SandboxRecord next = record_;
  std::tie(next.state, next.started_by, next.folder) =
      std::tuple(State::running, store::StartedBy::pool, pooled->shim().folder().filename());
  if (!pooled->is_awake() || co_await attempt(pooled->claim(folder_ / next.folder, audit_file())))
    co_return co_await discard_shim(pooled->shim());
  co_await commit(std::move(next));
  instance_ = std::move(pooled);
  co_await enforce_policy();
}

Task<> Lifecycle::run_create(const LaunchSpec& launch_spec,
                             const std::optional<store::RequestRecord>& request,
                             std::unique_ptr<Instance> pooled) {
  describe_guest(record_, launch_spec);
  // Side by side, since both mostly wait. It has no network until it is in the catalog.
  std::optional<Error> error;
  co_await both(
      store_result(attempt(enter_in_catalog(request)), error),
      pooled ? discard_result(attempt(with_timeout(10s, "a pooled guest", pooled->wake()))) : yield());
  if (pooled && error) co_await attempt(discard_shim(pooled->shim()));
  if (pooled && !error) error = co_await attempt(adopt(std::move(pooled)));
  if (!error && !instance_) error = co_await attempt(launch(launch_spec, record_));
  if (!error) co_return announce("created");
  record_.state = State::creating;
  co_await attempt(tear_down({kHostName}));
  throw Error(*error);
}

// Replaces whatever the sandbox has with a new guest. If it throws before the commit, nothing has changed.
Task<> Lifecycle::launch(LaunchSpec launch_spec, store::SandboxRecord next, std::string_view change,
                         Edit finish) {
  describe_guest(next, launch_spec);
  next.state = State::running;
  // The old guest stays until the new one runs.
  claim_.resize(larger_of(footprint_of(record_), footprint_of(next)));
  reserved_ = footprint_of(next);
  const ScopeExit release([this] { reserved_ = {}; });
  next.folder = random_id("run-");
  if (next.e2b) next.e2b->paused_without_memory = false;
  // Otherwise it would be suspended again at once.
  if (next.lifetime.deadline <= now_ms())
    next.lifetime = changed(next.lifetime, {.ttl_ms = next.lifetime.ttl_ms}, now_ms());

  std::unique_ptr<Instance> started;
  const auto error =
      co_await attempt(start_and_commit(launch_spec, std::move(next), std::move(finish), started));
  // The old guest has its settings until it has ended, so no change of them may count as made before then.
  auto gateway_lock = co_await gateway_mutex_.lock();
  const std::shared_ptr<Instance> unwanted =
      error ? std::move(started) : std::exchange(instance_, std::move(started));
  gateway_is_stale_ = gateway_is_stale_ || !error;
  reserved_ = {};
  note_change();
  if (!error && !change.empty()) announce(change);
  // The old guest's calls must not go on while the new one has the network.
  if (unwanted) co_await unwanted->stop(Error(Code::wrong_state, "the sandbox was rolled back"));
  gateway_lock.reset();
  co_await finally(error ? yield() : enforce_policy(), remove_stale_folders());
  if (error) throw Error(*error);
}

Task<> Lifecycle::start_and_commit(const LaunchSpec& launch_spec, store::SandboxRecord next, Edit finish,
                                   std::unique_ptr<Instance>& instance) {
  const Path folder = folder_ / next.folder;
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  instance = co_await Instance::prepare(host_, folder, launch_spec, record_.id, audit_file());
  if (!co_await race(instance->start(launch_spec), removal_forced_.wait()))
    fail(Code::unreachable, "the sandbox was removed");
  co_await commit(std::move(next), std::move(finish));
}

bool Lifecycle::is_reconciled() const {
  return !instance_ || (!gateway_is_stale_ && !needs_new_shim() &&
                        (record_.state == State::paused ? instance_->is_paused() : instance_->is_awake()));
}

Task<> Lifecycle::reconcile() {
  if (is_reconciled()) co_return;
  const auto error = co_await attempt(gateway_is_stale_ ? enforce_policy() : yield());
  if (record_.state == State::paused) {
    co_await instance_->pause();
  } else if (!instance_->is_awake()) {
    co_await instance_->wake();
  }
  if (std::exchange(may_have_failed_capture_, false)) co_await instance_->machine().clear_failed_capture();
  if (error) throw Error(*error);
}

// If `change` fails, the guest goes back to what the record says.
Task<> Lifecycle::reconcile_on_error(Task<> change) {
  const auto error = co_await attempt(std::move(change));
  if (!error) co_return;
  // If this fails too, watch() tries again.
  co_await attempt(reconcile());
  throw Error(*error);
}

Task<> Lifecycle::run_pause() {
  if (record_.state == State::paused || record_.state == State::suspended) co_return;
  if (record_.state != State::running) refuse("pause");
  co_await wait_for_starting_calls();
  co_await reconcile_on_error(instance_->pause());
  store::SandboxRecord next = record_;
  next.state = State::paused;
  next.commands_frozen = instance_->are_commands_frozen();
  co_await reconcile_on_error(commit(std::move(next)));
  announce("paused");
}

Task<> Lifecycle::run_suspend() {
  if (record_.state == State::suspended) co_return;
  if (!record_.has_guest()) refuse("suspend");
  co_await wait_for_starting_calls();
  co_await finally(reconcile_on_error(save_to_disk()), remove_stale_folders());
}

Task<> Lifecycle::save_to_disk() {
  store::SandboxRecord next = record_;
  next.state = State::suspended;
  next.folder = random_id("saved-");
  if (next.e2b) next.e2b->paused_at = now_ms();
  const Path folder = folder_ / next.folder;
  co_await offload([&] { OwnedFolder::create(folder).keep(); });
  co_await instance_->capture(folder, Instance::AfterCapture::stay_paused);
  next.commands_frozen = instance_->are_commands_frozen();
  co_await copy_findings_to(next);
  co_await offload([&] {
    store::seal_snapshot(folder, machine_spec_of(next), own_files());
    sync_path(folder_);
  });
  co_await commit(std::move(next));
  announce("suspended");
  const auto instance = std::exchange(instance_, nullptr);
  note_change();
  co_await instance->stop(
      Error(Code::wrong_state, "the sandbox was suspended; its commands go on when it resumes"));
}

Task<> Lifecycle::run_resume() {
  if (record_.state == State::suspended) {
    LaunchSpec launch_spec;
    auto error =
        co_await attempt(store_result(restore_of_sealed(host_, current_folder(), true), launch_spec));
    if (!error) error = co_await attempt(launch(launch_spec, record_, "resumed"));
    if (!error) co_return;
    if (is_want_of_room(error->code()) || record_.state != State::suspended) throw Error(*error);
    fail(error->code(),
         "cannot resume {}: {}\nIt stays suspended; airlock resume --cold boots its disk alone", record_.id,
         error->what());
  }
  if (!record_.has_guest()) refuse("resume");
  if (record_.state == State::paused) {
    co_await commit_state(State::running);
    announce("resumed");
  }
  co_await reconcile();
  co_await replace_outdated_shim();
}

Task<> Lifecycle::run_boot_from_disk() {
  if (record_.state != State::suspended && record_.state != State::dead) refuse("boot");
  // Nothing may still be writing to the disk.
  if (const auto shim = co_await vm::Shim::find(current_folder())) co_await shim->stop();
  store::SandboxRecord next = record_;
  ++next.generation;
  co_await launch(co_await boot_of(host_, next.image, size_of(machine_spec_of(next)), folder_ / next.folder),
                  next, "booted");
}

Task<> Lifecycle::run_roll_back(const LaunchSpec& launch_spec, const Edit& edit) {
  if (record_.state == State::creating || record_.state == State::removing) refuse("roll back");
  store::SandboxRecord next = record_;
  ++next.generation;
  co_await launch(launch_spec, std::move(next), "rolled_back", edit);
}

Task<> Lifecycle::run_update(const Edit& edit) {
  store::SandboxRecord next = record_;
  edit(next);
  co_await commit(std::move(next));
}

Task<> Lifecycle::run_expire(const std::function<std::optional<Due>()>& due) {
  const auto next = due();
  if (!next || next->in > 0ms) co_return;
  const std::string reason = next->for_idleness ? "it was idle" : "its deadline passed";
  if (next->action == store::Expiry::remove) co_return co_await run_remove({kHostName, reason});
  co_await run_suspend();
  co_await record_change({record_.id}, kHostName, "suspend", reason);
}

Task<> Lifecycle::run_capture(const Path& into, Purpose purpose, Capture& result) {
  const bool is_asleep = record_.state == State::paused || record_.state == State::suspended;
  if (purpose == Purpose::copy && is_asleep && !record_.commands_frozen) {
    fail(Code::wrong_state,
         "sandbox {} did not answer when it was {}, so a copy would run its commands with the same "
         "randomness: "
         "resume it first",
         record_.id, name_of(record_.state));
  }
  result = {record_, record_.state == State::suspended};
  if (result.sealed) co_return co_await offload([&] { share_files(folder_ / result.sandbox.folder, into); });
  if (!record_.has_guest()) refuse("capture");
  co_await wait_for_starting_calls();
  co_await reconcile();
  co_await instance_->capture(
      into, is_asleep ? Instance::AfterCapture::stay_paused : Instance::AfterCapture::resume,
      purpose == Purpose::backup ? 3s : Instance::kFlushTimeout);
  co_await copy_findings_to(result.sandbox);
  // A fork must not get back what was revoked while the capture ran.
  copy_access(record_, result.sandbox);
  if (!is_asleep) result.sandbox.commands_frozen = true;
}

Task<> Lifecycle::run_remove(Removal removal) {
  // If the disk is too full to note this, removing is what will make room.
  co_await attempt(commit_state(State::removing));
  record_.state = State::removing;
  co_await tear_down(std::move(removal));
}

Task<> Lifecycle::record_change(std::vector<std::string> logs, std::string actor, std::string action,
                                std::string reason) {
  const json::object detail{
      {"id", record_.id}, {"name", to_json(record_.name)}, {"labels", to_json(record_.labels)}};
  AuditRecord entry =
      Actor{record_.project, std::move(actor)}.audit_record(AuditKind::sandbox, std::move(action), detail);
  entry.reason = std::move(reason);
  return host_.audit.append(record_.project, std::move(logs), std::move(entry));
}

Task<> Lifecycle::tear_down(Removal removal) {
  const bool never_ran = record_.state == State::creating;
  const bool was_never_kept = never_ran || record_.is_temporary();
  record_.state = State::removing;
  record_.folder.clear();
  note_change();
  if (const auto instance = std::exchange(instance_, nullptr))
    co_await instance->stop(Error(Code::unreachable, "the sandbox was removed"));
  co_await remove_stale_folders();
  // A change of access that is being stored would otherwise bring the row back.
  const auto lock = co_await record_mutex_.lock();
  co_await offload([&, record = record_] {
    remove_tree(folder_);
    never_ran ? host_.audit.log(record.project, record.id).remove()
              : host_.audit.note_removal(record.project, record.id, {record.name, record.labels});
    if (was_never_kept) host_.catalog.forget_request_for(record.id);
    host_.catalog.remove_sandbox(record.project, record.id);
  });
  if (!never_ran) co_await record_change({record_.id, ""}, removal.actor, "remove", removal.reason);
  removed_ = true;
  note_change();
  if (!never_ran) announce("removed");
}

Task<> Lifecycle::remove_stale_folders() { co_await clear_machines(folder_, record_.folder); }

Task<> Lifecycle::run_recover() {
  if (record_.state == State::creating || record_.state == State::removing || record_.remove_on_disconnect)
    co_return co_await tear_down({kHostName, "an earlier daemon left it to be removed"});
  if (record_.has_guest()) {
    instance_ = co_await Instance::find(host_, current_folder(), record_);
    if (!instance_) co_await mark_dead(nullptr);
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
  if (is_reconciled() || is_paused_for_space()) co_return co_await wait_for_change(revision_);
  const auto error = co_await attempt(lock_and_reconcile());
  if (!error || !instance_) co_return;

  report(fmt::format("cannot bring {} back to the state '{}': {}", record_.id, name_of(record_.state),
                     error->what()));
  co_await sleep_for(10s);
}

Task<> Lifecycle::watch() {
  while (!removed_) {
    const auto instance = instance_;
    if (!instance) {
      co_await wait_for_change(revision_);
      continue;
    }
    if (!co_await race(instance->shim().exited(), reconcile_in_background())) continue;
    const auto lock = co_await change_mutex_.lock();
    if (instance == instance_) co_await shield(mark_dead(instance));
  }
}

Task<> Lifecycle::mark_dead(std::shared_ptr<Instance> instance) {
  vm::Postmortem postmortem{"its cause could not be read"};
  co_await attempt(offload([&, folder = current_folder(), log = audit::Log(audit_file())] {
    vm::remove_leftover_cgroups(folder);
    postmortem = vm::read_postmortem(folder);
    audit::recover_journals(log);
  }));
  if (instance) instance->agent().cut_off(Error(Code::unreachable, "the sandbox died: " + postmortem.cause));
  instance_.reset();
  record_.state = State::dead;
  record_.cause_of_death = postmortem.cause;
  if (!record_.damage) record_.damage = postmortem.damage;
  record_.last_console_lines = std::move(postmortem.console);
  note_change();
  announce("died");
  // If this is not noted, the next daemon finds it dead for itself.
  co_await attempt(commit(record_));
}

}  // namespace airlock::sandbox
