// The states of one sandbox. Its changes run in order, and one that has begun is not cancelled.
//
// Each change builds what it needs in a new subfolder, and takes effect by one write to the catalog, which
// names that subfolder. Until then a new guest has no network, and nothing old is removed. So after a crash
// at any point the record is right, and recover() has only to clear away what it does not name.
#pragma once

#include "model/lifetime.h"
#include "node/node.h"
#include "service/egress/gateway_settings.h"
#include "service/sandboxes/sandbox_store.h"
#include "service/sandboxes/token_account.h"
#include "service/tenancy/quotas.h"

namespace airlock::service {

class Lifecycle {
 public:
  using Edit = std::function<void(SandboxRecord&)>;

  // A running guest that may be called. While `starting_call` is held, a pause or a capture waits a short
  // time, so that it does not come between a call and its first reply.
  struct GuestAccess {
    std::shared_ptr<node::Guest> guest;
    InFlightCounter::Entry starting_call;
  };

  // `claim` follows the record from here on.
  Lifecycle(node::Node& node, SandboxStore& store, const GatewaySettings& gateway_settings,
            SandboxRecord record, Quotas::Claim claim);

  const SandboxRecord& record() const { return record_; }
  Path audit_file() const { return store_.audit().log(record_.project, record_.id).latest_file(); }
  Path current_folder() const { return folder_ / record_.folder; }
  bool is_removed() const { return removed_; }
  // Its shim has stopped it for want of disk space, although its record says that it runs.
  bool is_paused_for_space() const;
  // The state that users are shown.
  SandboxState visible_state() const;
  // It rises with every change to the record.
  uint64_t revision() const { return revision_; }
  Task<> wait_for_change(uint64_t revision);

  // If it throws, nothing is left. `pooled`, if there is one, is a guest that has started from `launch_spec`
  // already.
  Task<> create(node::LaunchSpec launch_spec, std::optional<RequestRecord> request,
                std::unique_ptr<node::Guest> pooled, Cause cause);
  // Finds the guest that an earlier daemon left, and clears away what that daemon left half done.
  Task<> recover();
  // Returns once the changes that have begun are done. Throws if the sandbox is then gone.
  Task<> wait_for_pending_changes();

  Task<> pause(Cause cause);
  Task<> suspend(Cause cause);
  Task<> resume(Cause cause);
  // The same for a user who asks for it, who may also want to get into a guest that is paused for space.
  Task<> resume_on_request(Cause cause);
  Task<> boot_from_disk(Cause cause);
  Task<> roll_back(node::LaunchSpec launch_spec, Edit edit, Cause cause);
  Task<> update(Edit edit);
  // For changes to what the sandbox may reach and who may reach it: its policy, secrets, budgets and
  // previews. They have a lane of their own, since a guest can stall a capture for minutes. `edit` must
  // change nothing else, and no other edit may change these.
  Task<> update_access(Edit edit);
  // Returns once the gateway enforces the record's policy.
  Task<> enforce_policy();

  // Does nothing to one that has been removed already, or if `is_wanted` says no once the changes
  // before this one are done.
  Task<> remove(Cause cause, std::function<bool()> is_wanted = {});
  // Suspends or removes it, if its lifetime still says so once the changes before this one are done.
  Task<> expire(std::function<std::optional<Due>()> due);

  struct Capture {
    SandboxRecord sandbox;  // As it was at that moment.
    bool sealed = false;
  };
  // A snapshot has no volumes. A backup comes back as the same sandbox, and must not wait long for any one
  // guest.
  enum class Purpose : uint8_t { fork, snapshot, backup };
  // Fills an empty folder. The sandbox stays in its state.
  Task<Capture> capture(Path into, Purpose purpose);
  // Makes what it has written to that volume the volume's next version, unless that has all of it already.
  // The sandbox stays in its state, and stays the writer.
  Task<> save_volume(std::string id, Cause cause);
  // Throws unless its shim, VMM and agent answer within `timeout`. It wakes nothing.
  Task<> check_responsive(Duration timeout);
  // Runs `work` while its CPU is stopped. It throws if that has not happened within `timeout`.
  Task<> while_stopped(Duration timeout, Task<> work);

  // It waits for no other change of the sandbox, and only a few seconds for its shim. After a failure,
  // watch() tries again.
  Task<> refresh_gateway();

  // For what nobody asked for: an event and an audit record.
  Task<> report_incident(std::string change, std::string reason, CauseKind kind = CauseKind::incident);

  // Wakes it if need be.
  Task<GuestAccess> ensure_running();
  // Null unless it has a guest. This wakes nothing.
  std::shared_ptr<node::Guest> guest() const { return guest_; }

  // Returns when that is no longer its guest.
  Task<> wait_until_replaced(std::shared_ptr<node::Guest> guest);
  // Follows what each guest's shim notices. It never returns.
  Task<> watch_health();
  // Keeps its usage record up to date. It never returns.
  Task<> keep_usage_record();

  // Keeps the guest in line with the record, and notices each death, until the sandbox is removed or has
  // left.
  Task<> watch();
  // The rest is for a cluster.

  // If not, this is a copy of another host's sandbox or of nobody's, and every change throws sandbox_moved.
  bool is_owned() const { return record_.host == store_.hosts().own_id() && !has_left_; }
  // It was this host's, and no longer is.
  bool has_left() const { return has_left_; }
  // It has no guest, and no files that only this host has.
  bool can_leave() const;
  // Returns once a suspended sandbox, or a dead one's disk, is in the bucket.
  Task<> make_durable();
  // Does that after each suspend or death. It never returns.
  Task<> keep_durable();
  // Leaves it to any host, if it can leave and `is_wanted` says no once the changes before this one are done.
  Task<> release(std::function<bool()> is_wanted);
  // Suspends it, uploads it and releases it, with no other change in between. If that fails, it runs on.
  Task<> evacuate(Cause cause);
  // For one that another host has taken. It ends its guest.
  Task<> surrender();
  Task<> extend_host_lease();
  // The bucket has a snapshot of it, as it was in `captured`, which the next upload can be a difference from.
  void note_stored_copy(const std::string& id, const SandboxRecord& captured);

  // Call it before dropping the object of a sandbox that goes on as a row, and so still counts in its quota.
  void detach_claim() { claim_.detach(); }

 private:
  void require_owned() const;
  Task<> with_lock(Task<> change);
  Task<> save(SandboxRecord& next, std::optional<SandboxEvent> event = {},
              store::QuotaCheck check = store::QuotaCheck::skip);
  // The record keeps its access, which may have changed since `next` was made. `finish` comes after that.
  Task<> commit(SandboxRecord next, std::optional<SandboxEvent> event = {}, Edit finish = nullptr,
                store::QuotaCheck check = store::QuotaCheck::skip);
  Task<> commit_access(const Edit& edit);
  Task<> commit_state(SandboxState state, std::optional<SandboxEvent> event = {});
  void note_change();
  [[noreturn]] void refuse(std::string_view action) const;

  Task<> run_create(const node::LaunchSpec& launch_spec, const std::optional<RequestRecord>& request,
                    std::unique_ptr<node::Guest> pooled, const Cause& cause);
  Task<> enter_in_catalog(const std::optional<RequestRecord>& request);
  Task<> adopt(std::unique_ptr<node::Guest> pooled, const SandboxEvent& event);
  Task<> run_recover();
  Task<> run_pause(Cause cause);
  Task<> run_suspend(Cause cause);
  Task<> run_resume(Cause cause);
  Task<> run_boot_from_disk(Cause cause);
  Task<> run_roll_back(const node::LaunchSpec& launch_spec, const Edit& edit, const Cause& cause);
  Task<> run_update(const Edit& edit);

  Task<> run_expire(const std::function<std::optional<Due>()>& due);
  Task<> run_capture(const Path& into, Purpose purpose, Capture& result);
  Task<> run_remove(Cause cause);

  Task<> launch(node::LaunchSpec launch_spec, SandboxRecord next, SandboxEvent event, Edit finish = nullptr);
  Task<> start_guest(const node::LaunchSpec& launch_spec, Path folder, std::unique_ptr<node::Guest>& guest);
  Task<> start_and_commit(const node::LaunchSpec& launch_spec, SandboxRecord next, SandboxEvent event,
                          Edit finish, std::unique_ptr<node::Guest>& guest);
  Task<> save_to_disk(Cause cause);
  Task<> reconcile_on_error(Task<> change);
  bool is_reconciled() const;
  Task<> reconcile();
  Task<> reconcile_in_background();
  Task<> lock_and_reconcile();
  bool needs_new_shim() const;
  Task<> replace_outdated_shim();
  Task<> probe();
  Task<> follow_health(std::shared_ptr<node::Guest> guest, TokenAccount& tokens);
  Task<> close_if_ended(std::shared_ptr<node::Guest> guest, TokenAccount& tokens);
  Task<> apply_health(std::shared_ptr<node::Guest> guest, wire::Health health);
  Task<> lock_and_stop_cpu(AsyncMutex::Guard& lock);
  Task<> wait_for_space();
  Task<> wait_until_not_running();
  Task<> mark_damaged(std::optional<std::string> damage);
  Task<> mark_as_having_guessed();
  // Stores what the shim has found and the record still lacks, and gives it to a copy of the record too.
  Task<> copy_findings_to(SandboxRecord& copy);
  Task<> wait_for_starting_calls();
  Task<> configure_gateway(Duration timeout);
  Task<> send_gateway_settings(std::shared_ptr<node::Guest>& guest);
  // Empty if it has no guest, or if its shim does not answer.
  Task<std::optional<UsageReading>> read_usage(Duration timeout);
  // It only logs a failure, since the next reading makes up for this one.
  Task<> store_usage();
  Task<> mark_dead(std::shared_ptr<node::Guest> guest);
  Task<> tear_down(Cause cause);
  Task<> record_change(std::vector<std::string> logs, std::string action, const Cause& cause);
  Task<> remove_stale_folders();
  Task<> roll_back_with_volumes(Path folder, const node::LaunchSpec& launch_spec, SandboxRecord next,
                                Edit edit, const Cause& cause);
  Task<> boot_with_volumes(Path folder, const node::LaunchSpec& launch_spec, SandboxRecord next,
                           const Cause& cause);
  // Gives `next` the drives of `launch_spec`, with the sandbox's volumes as they are now.
  Task<node::LaunchSpec> carry_volumes_over(const Path& folder, const node::LaunchSpec& launch_spec,
                                            SandboxRecord& next);
  Task<> save_volume_from(Path draft, const std::string& id, const Cause& cause);
  Task<> copy_volume(const Path& draft, const std::string& id, std::optional<VolumeRecord>& changed,
                     AsyncMutex::Guard& lock);
  Task<> pause_and_clone(Path file, Path to, std::string& mark);
  // Throws if going on would give up what it wrote to its volumes, unless a user asks and their host is lost.
  void guard_unsaved_volumes(const Cause& cause) const;
  Task<> detach_volumes(const Cause& cause);
  Task<> detach_volume(Path draft, size_t drive, const std::optional<std::string>& damage,
                       const Cause& cause);
  // False if the only copy of its files is on another host, which is lost.
  bool has_files() const {
    return !record_.host || record_.is_in_bucket || record_.last_host == record_.host;
  }
  bool needs_upload() const;
  // Makes sure that this host has the current folder of a sandbox that has no guest.
  Task<> fetch_files();
  Task<> upload_from(Path scratch, bool has_lock);
  Task<> run_evacuate(Cause cause);
  Task<> run_release();
  Task<> force_remove_after_timeout(const std::function<bool()>& is_wanted);

  node::Node& node_;
  SandboxStore& store_;
  const GatewaySettings& gateway_settings_;
  SandboxRecord record_;
  Quotas::Claim claim_;
  Footprint reserved_;  // Room for a guest that is about to start, which the record does not show yet.
  Path folder_;
  std::shared_ptr<node::Guest> guest_;  // Calls in flight share it, and may outlive its guest.
  AsyncMutex change_mutex_;
  AsyncMutex record_mutex_;  // Held for each write to the catalog.
  AsyncMutex gateway_mutex_;
  AsyncMutex upload_mutex_;
  AsyncMutex usage_mutex_;   // Readings are stored in the order in which they were taken.
  AsyncMutex volume_mutex_;  // Keeps the versions of its volumes in order. It is taken after `change_mutex_`.
  uint64_t gateway_changes_ = 0;
  InFlightCounter starting_calls_;
  uint64_t revision_ = 0;
  Condition changed_;
  bool gateway_is_stale_ = false;
  bool may_have_failed_capture_ = false;
  bool has_failed_to_replace_shim_ = false;
  Event removal_forced_;
  bool has_been_announced_ = record_.state != SandboxState::creating;  // Its "created" event is stored.
  bool removed_ = false;
  bool has_left_ = false;
};

}  // namespace airlock::service
