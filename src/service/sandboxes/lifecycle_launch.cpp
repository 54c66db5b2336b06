// The part of Lifecycle that gives a sandbox a guest: at its creation, a resume, a cold boot or a rollback.
#include "base/os/files.h"
#include "base/random.h"
#include "node/vm/shim_process.h"
#include "service/sandboxes/lifecycle.h"

namespace airlock::service {
namespace {

using State = SandboxState;

void describe_guest(SandboxRecord& record, const node::LaunchSpec& launch_spec) {
  record.started_by = launch_spec.how;
  record.guest_started_at = now_ms();
  set_layers(record, launch_spec.layers);
  record.kernel = launch_spec.kernel;
  record.cpus = launch_spec.size.cpus;
  record.memory_mib = launch_spec.size.memory_mib;
  record.disk_mib = launch_spec.size.disk_mib;
  record.engine = launch_spec.engine->name();
  record.engine_version = launch_spec.engine->version();
  record.kvm = launch_spec.engine->uses_kvm();
  record.fallback_reason =
      launch_spec.fallback_reason.empty() ? std::nullopt : std::optional(launch_spec.fallback_reason);
  record.diff_base = launch_spec.diff_base;
  record.is_in_bucket = false;
  record.last_checkpoint.reset();
  record.cause_of_death.clear();
  record.last_console_lines.clear();
}

bool is_want_of_room(Code code) {
  return code == Code::disk_full || code == Code::quota_exceeded || code == Code::host_full ||
         code == Code::insufficient_resources;
}

// A guest that was suspended only to get a new shim or a new host is not refused for its quota.
bool has_kept_room(const Cause& cause) {
  return cause.kind == CauseKind::upgrade || cause.kind == CauseKind::drain;
}

Task<> wake_as(const SandboxRecord& record, node::Guest* pooled, node::StartQueue& queue) {
  if (pooled == nullptr) co_return;
  pooled->set_hostname(record.id);
  co_await try_to("wake a pooled guest", queue.run(record.project, with_timeout(10s, "it", pooled->wake())));
}

}  // namespace

Task<> Lifecycle::enter_in_catalog(const std::optional<RequestRecord>& request) {
  const SandboxRecord record = record_;
  co_await store_.create(record, request);
  co_await offload([&] {
    store_.audit().create(record.project, record.id);
    OwnedFolder::create(folder_).keep();
  });
}

// One that has died while it waited is left out, and the sandbox then has no guest yet.
Task<> Lifecycle::adopt(std::unique_ptr<node::Guest> pooled, const SandboxEvent& event) {
  SandboxRecord next = record_;
  next.state = State::running;
  next.started_by = StartedBy::pool;
  next.folder = pooled->shim().folder().filename();
  if (!pooled->is_awake() ||
      !co_await try_to("claim a pooled guest", pooled->claim(folder_ / next.folder, audit_file())))
    co_return co_await node::discard_shim(pooled->shim());
  co_await commit(std::move(next), event);
  guest_ = std::move(pooled);
  co_await enforce_policy();
}

Task<> Lifecycle::run_create(const node::LaunchSpec& launch_spec, const std::optional<RequestRecord>& request,
                             std::unique_ptr<node::Guest> pooled, const Cause& cause) {
  describe_guest(record_, launch_spec);
  if (record_.host)
    std::tie(record_.last_host, record_.machine) =
        std::pair(*record_.host, node_.machine_class(*launch_spec.engine));
  const SandboxEvent created{"created", cause};
  // Side by side, since both mostly wait. The guest has no network until the sandbox is in the catalog.
  std::optional<Error> error;
  co_await both(store_result(attempt(enter_in_catalog(request)), error),
                wake_as(record_, pooled.get(), node_.wake_queue()));
  if (pooled && error) co_await try_to("discard a pooled guest", node::discard_shim(pooled->shim()));
  if (pooled && !error) error = co_await attempt(adopt(std::move(pooled), created));
  if (!error && !guest_) error = co_await attempt(launch(launch_spec, record_, created));
  if (!error) co_return;
  record_.state = State::creating;
  co_await try_to("clear away " + record_.id, tear_down({CauseKind::incident, "it could not be started"}));
  throw Error(*error);
}

// Replaces whatever the sandbox has with a new guest. If it throws before the commit, nothing has changed.
Task<> Lifecycle::launch(node::LaunchSpec launch_spec, SandboxRecord next, SandboxEvent event, Edit finish) {
  co_await store_usage();
  describe_guest(next, launch_spec);
  if (next.host)
    std::tie(next.last_host, next.machine) = std::pair(*next.host, node_.machine_class(*launch_spec.engine));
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

  std::unique_ptr<node::Guest> started;
  const auto error = co_await attempt(
      start_and_commit(launch_spec, std::move(next), std::move(event), std::move(finish), started));
  // The old guest has its settings until it has ended, so no change of them may count as made before then.
  auto gateway_lock = co_await gateway_mutex_.lock();
  const std::shared_ptr<node::Guest> unwanted =
      error ? std::move(started) : std::exchange(guest_, std::move(started));
  gateway_is_stale_ = gateway_is_stale_ || !error;
  reserved_ = {};
  note_change();
  // The old guest's calls must not go on while the new one has the network.
  if (unwanted) co_await unwanted->stop(Error(Code::wrong_state, "the sandbox was rolled back"));
  gateway_lock.reset();
  co_await finally(error ? yield() : enforce_policy(), remove_stale_folders());
  if (error) throw Error(*error);
}

Task<> Lifecycle::start_guest(const node::LaunchSpec& launch_spec, Path folder,
                              std::unique_ptr<node::Guest>& guest) {
  co_await offload([&] {
    // A sandbox that has come from another host has no folder here yet.
    fs::create_directory(folder_);
    OwnedFolder::create(folder).keep();
  });
  co_await shield(store_result(node_.prepare_guest(folder, launch_spec, record_.id, audit_file()), guest));
  co_await guest->start(launch_spec);
}

Task<> Lifecycle::start_and_commit(const node::LaunchSpec& launch_spec, SandboxRecord next,
                                   SandboxEvent event, Edit finish, std::unique_ptr<node::Guest>& guest) {
  auto start = node_.start_queue().run(next.project, start_guest(launch_spec, folder_ / next.folder, guest));
  if (!co_await removal_forced_.unless_set(std::move(start)))
    fail(Code::unreachable, "the sandbox was removed");
  const auto check = has_kept_room(event.cause) ? store::QuotaCheck::skip : store::QuotaCheck::enforce;
  co_await commit(std::move(next), std::move(event), std::move(finish), check);
}

Task<> Lifecycle::run_resume(Cause cause) {
  if (record_.state == State::suspended) {
    if (!has_kept_room(cause))
      co_await claim_.require_room_in_cluster(footprint_of_running(size_of(record_)));
    co_await fetch_files();
    node::LaunchSpec launch_spec;
    auto error = co_await attempt(
        store_result(node_.restore_of_sealed(current_folder(), node::SavedBy::this_host), launch_spec));
    launch_spec.diff_base = record_.is_in_bucket ? record_.folder : record_.diff_base;
    if (!error) error = co_await attempt(launch(launch_spec, record_, {"resumed", cause}));
    if (!error) co_return;
    if (is_want_of_room(error->code()) || has_left_ || record_.state != State::suspended) throw Error(*error);
    fail(error->code(),
         "cannot resume {}: {}\nIt stays suspended; airlock resume --cold boots its disk alone", record_.id,
         error->what());
  }
  if (!record_.has_guest()) refuse("resume");
  if (record_.state == State::paused) co_await commit_state(State::running, {{"resumed", cause}});
  co_await reconcile();
  co_await replace_outdated_shim();
}

Task<> Lifecycle::run_boot_from_disk(Cause cause) {
  if (!is_at_rest(record_.state)) refuse("boot");
  co_await fetch_files();
  // Nothing may still be writing to the disk.
  if (const auto shim = co_await node_.shims().find(current_folder())) co_await shim->stop();
  SandboxRecord next = record_;
  ++next.generation;
  const auto launch_spec = co_await node_.boot_of(layers_of(next), size_of(next), current_folder());
  co_await node_.with_scratch_folder(
      [&](Path folder) { return boot_with_volumes(std::move(folder), launch_spec, next, cause); });
}

Task<> Lifecycle::run_roll_back(const node::LaunchSpec& launch_spec, const Edit& edit, const Cause& cause) {
  if (record_.state == State::creating || record_.state == State::removing) refuse("roll back");
  SandboxRecord next = record_;
  ++next.generation;
  co_await node_.with_scratch_folder(
      [&](Path folder) { return roll_back_with_volumes(std::move(folder), launch_spec, next, edit, cause); });
}

}  // namespace airlock::service
