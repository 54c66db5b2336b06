// Airlock's records, in SQLite or in PostgreSQL. Its calls block, and may come from any thread.
//
// Each call is one transaction, which stores a change together with its event. A record that is saved keeps
// the fields that a later release has written and this one does not know.
#pragma once

#include "model/build.h"
#include "model/event.h"
#include "model/session.h"
#include "model/usage.h"
#include "store/catalog/footprints.h"
#include "store/catalog/webhook_table.h"
#include "store/host_settings.h"
#include "store/vault.h"

namespace airlock::store {

// What can be told of a sandbox without reading its record, whose policy can be large.
struct SandboxStatus {
  std::string project;
  std::string id;
  SandboxState state = SandboxState::creating;
  int64_t cursor = 0;  // Its place in the order in which sandboxes were made.
  std::optional<std::string> host;
};

struct DueSnapshot {
  std::string project;
  std::string id;
  int64_t due_at = 0;
};

// A change that every host of a cluster has to apply to what it keeps in memory, or has given to gateways.
struct AccessChange {
  enum Kind : uint8_t { keys, project, secret };
  Kind kind = keys;
  std::string project_name;
  std::string secret_name;
  int64_t revision = 0;
};

class Catalog final : public HostSettings {
 public:
  explicit Catalog(const Path& file);
  // With a vault, the records that may hold a token are sealed. See kIsSealed in rows.h.
  Catalog(std::shared_ptr<Database> database, std::optional<Vault> vault);

  bool is_shared() const { return database_.is_shared(); }
  Database& database() { return database_; }
  WebhookTable webhooks() { return {database_, vault_}; }

  std::optional<std::string> host_setting(const std::string& name) override;
  void set_host_setting(const std::string& name, const std::string& value) override;

  // Stores the value unless the setting has one, and returns the one that it then has.
  std::string keep_first_setting(const std::string& name, const std::string& value);
  // In a cluster, a setting can name an artifact, which the bucket then keeps.
  void set_artifact_setting(const std::string& name, const std::string& artifact);
  // Writes all that it holds at one moment to a new file.
  void copy_to(const Path& file);

  // Works out anew what each project uses and when snapshots expire. A daemon of 0.1.0 kept no such account,
  // and may have changed the catalog even after a newer program has migrated it.
  void rebuild_derived_rows();

  // Throws name_taken.
  void create_project(const ProjectRecord& project);
  // Raises the record's revision. Throws wrong_state if the stored one is not the one that was read.
  void update(ProjectRecord& project);
  std::vector<ProjectRecord> all_projects();
  // Throws wrong_state, and says what is left, unless the project has nothing.
  void remove_project(const std::string& name);
  Footprint usage_of(const std::string& project) { return stored_usage(database_, project); }

  // Takes the sandbox's name, its idempotency key, its share of the quota and the right to write its volumes,
  // or none of them. Throws name_taken, idempotency_conflict, volume_in_use, or what require_within_quota()
  // does.
  void create_sandbox(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request = {});
  // Raises the record's revision, and gives the row the record's host. Throws sandbox_moved if the stored
  // revision
  // is not the one that was read, and name_taken.
  void update(SandboxRecord& sandbox, const std::optional<EventRecord>& event = {},
              QuotaCheck check = QuotaCheck::skip);
  std::optional<SandboxRecord> find_sandbox(const std::string& id);
  std::optional<std::string> find_sandbox_id(const std::string& project, const std::string& id_or_name);
  // With no project, only an id is found.
  std::optional<SandboxStatus> find_status(const std::optional<std::string>& project,
                                           const std::string& id_or_name);
  // In either order, an `after` of 0 begins the list.
  std::vector<SandboxStatus> list_sandboxes(const std::string& project, int64_t after, size_t limit,
                                            bool newest_first);
  std::vector<SandboxStatus> all_sandbox_statuses();
  // By project and state.
  std::map<std::pair<std::string, SandboxState>, uint64_t> count_sandboxes();
  // Gives the sandbox to this host if it has none, and returns it either way.
  std::optional<SandboxRecord> claim_sandbox(const std::string& id, const std::string& host);
  // Takes it from its host, unless its row has changed since it was read.
  void release_sandbox(const SandboxRecord& sandbox);
  std::vector<SandboxRecord> sandboxes_of(const std::string& host);
  std::vector<std::string> sandbox_ids_of(const std::string& host);
  // For a suspended sandbox, which no daemon keeps in memory: when it is to be removed, if ever.
  void set_due_time(const std::string& id, std::optional<int64_t> time);
  std::vector<std::string> sandboxes_due_by(int64_t time);

  // Those of every project.
  std::vector<SandboxRecord> all_sandboxes();
  // The idempotency key of a sandbox that its client never got to keep may be used again.
  enum class RequestKey : uint8_t { keep, release };
  // Its checkpoints become due, and its volumes lose their writer. Throws sandbox_moved if it has another
  // host than the record says. Its usage record is closed. With no event it may never have run, and gets no
  // new record.
  void remove_sandbox(const SandboxRecord& sandbox, RequestKey key = RequestKey::keep,
                      const std::optional<EventRecord>& event = {},
                      const std::optional<UsageReading>& last_reading = {});

  // Does nothing if the sandbox has been removed, or has gone to another host.
  void store_usage(const SandboxRecord& sandbox, const UsageReading& reading);
  Page<StoredUsageRecord> list_usage(const std::string& project, const UsageFilter& filter, PageRequest page);
  // Removes the records of the sandboxes that were removed before then.
  void prune_usage(int64_t time);

  // Adds what the meter has counted since it was last stored, to the sandbox and to each of its budgets. So
  // it is safe to repeat. It also works for a while after the sandbox has been removed.
  void store_meter(const SandboxRecord& sandbox, const std::string& meter,
                   const policy::TokensByModel& counted);
  TokenUsage token_usage(const std::string& sandbox, const std::vector<BudgetShare>& budgets);
  void set_budget_limit(const std::string& budget, uint64_t limit);
  // Call it once this catalog has the other's sandboxes.
  void copy_tokens_from(Catalog& other);

  // Snapshots and templates share their names, so saving either throws name_taken. It also checks the quota.
  // A checkpoint is refused unless its sandbox still belongs to `host`.
  void save(const SnapshotRecord& snapshot, const std::optional<EventRecord>& event = {},
            const std::optional<std::string>& host = {});
  std::optional<SnapshotRecord> find_snapshot(const std::string& project, const std::string& id_or_name);
  Page<SnapshotRecord> list_snapshots(const std::string& project, const SnapshotFilter& filter,
                                      PageRequest page);
  std::vector<SnapshotRecord> all_snapshots();
  std::vector<DueSnapshot> snapshots_due_by(int64_t time);
  std::optional<SnapshotRecord> latest_snapshot_of(const std::string& sandbox);
  // Throws snapshot_not_found.
  void remove_snapshot(const std::string& project, const std::string& id,
                       const std::optional<EventRecord>& event = {});

  // Throws name_taken, and checks the quota.
  void create_volume(const VolumeRecord& volume, const std::optional<EventRecord>& event = {});
  // Throws volume_in_use, naming the writer, if the volume has one.
  void require_no_writer(const VolumeRecord& volume);
  // Stores what a sandbox has made of a volume. Throws sandbox_moved unless the sandbox is still the volume's
  // writer, and still on the same host.
  void update_as_writer(const SandboxRecord& writer, const VolumeRecord& volume, const EventRecord& event);
  // For the copy of a catalog that goes into a backup.
  void replace(const VolumeRecord& volume);
  std::optional<VolumeRecord> find_volume(const std::string& project, const std::string& id_or_name);
  Page<VolumeRecord> list_volumes(const std::string& project, PageRequest page);
  std::vector<VolumeRecord> all_volumes();
  // With the old versions that readers still have. This is only for a single host.
  Footprint volume_usage_of(const std::string& project);
  // Returns it. Throws volume_not_found or volume_in_use.
  VolumeRecord remove_volume(const std::string& project, const std::string& id,
                             const std::optional<EventRecord>& event = {});

  // Requests are remembered for a day.
  std::optional<RequestRecord> find_request(const std::string& project, const std::string& key);
  // Returns the one that has this key: an earlier one, or else this.
  RequestRecord claim_request(const RequestRecord& request);

  // Every project has the template 'base' among its own, although that record is the default project's.
  void save(const TemplateRecord& record, const std::optional<EventRecord>& event = {});
  std::optional<TemplateRecord> find_template(const std::string& project, const std::string& name);
  Page<TemplateRecord> list_templates(const std::string& project, PageRequest page);
  std::vector<TemplateRecord> all_templates();
  // Throws template_not_found.
  void remove_template(const std::string& project, const std::string& name, const EventRecord& event);

  void save(const SecretRecord& secret);
  // Reads, edits and saves it in one transaction, and returns the result. That is empty if there is no such
  // secret, or `edit` has returned false. Only a change that gateways need is announced to other hosts.
  enum class Audience : uint8_t { daemons, gateways };
  std::optional<SecretRecord> edit_secret(const std::string& project, const std::string& name,
                                          Audience audience, const std::function<bool(SecretRecord&)>& edit);
  // Those whose tokens are to be renewed first.
  std::vector<SecretRecord> secrets_due_first(size_t limit);
  std::optional<SecretRecord> find_secret(const std::string& project, const std::string& name);
  Page<SecretRecord> list_secrets(const std::string& project, PageRequest page);
  std::vector<SecretRecord> all_secrets();
  bool remove_secret(const std::string& project, const std::string& name);

  void save(const PolicyRecord& policy);
  std::optional<PolicyRecord> find_policy(const std::string& project, const std::string& name);
  Page<PolicyRecord> list_policies(const std::string& project, PageRequest page);
  bool remove_policy(const std::string& project, const std::string& name);

  // Throws name_taken.
  void save(const KeyRecord& key);
  // Does nothing if the key has been removed, or if a later use of it has been stored.
  void update(const KeyRecord& key);
  std::vector<KeyRecord> all_keys();
  // With no project, those of all.
  Page<KeyRecord> list_keys(const std::optional<std::string>& project, PageRequest page);
  void remove_key(const KeyRecord& key);

  // Sessions and sign-in links. Saving one drops those that have expired, and those of its actor that are
  // older than the latest kKeptSessions.
  static constexpr int64_t kKeptSessions = 64;
  void save(const SessionRecord& session);
  std::vector<SessionRecord> all_sessions();
  // Of several callers at once, only one is told that it was there.
  bool remove_session(const std::string& id);

  // Each project keeps its latest kKeptBuilds.
  static constexpr int64_t kKeptBuilds = 50;
  void save(const BuildRecord& build, const Sealed& log);
  Page<BuildRecord> list_builds(const std::string& project, PageRequest page);
  std::optional<std::pair<BuildRecord, Sealed>> find_build(const std::string& project, const std::string& id);

  // Each project keeps its latest kKeptEvents.
  static constexpr int64_t kKeptEvents = 4096;
  // In a cluster, this gives the event its cursor.
  void add_event(EventRecord event);
  // Oldest first.
  std::vector<EventRecord> all_events();
  std::vector<EventRecord> events_after(const std::string& project, int64_t cursor);

  // Only a cluster has these. A later change to the same thing replaces an earlier one.
  std::vector<AccessChange> access_changes_after(int64_t revision);
  int64_t access_revision();

 private:
  // The changes to one project run one after another.
  void change(const std::string& project, const std::optional<EventRecord>& event,
              const std::function<void()>& work);
  void note_access_change(const std::string& subject);
  // Keeps an artifact in a cluster's bucket for `holder`, in place of any other. An empty one is none.
  void keep_artifact(const std::string& holder, const std::string& artifact);
  void keep_layers(const TemplateRecord& record);
  void write_secret(const SecretRecord& secret);
  bool is_read(const std::string& version);
  void count_if_read(const VolumeRecord& old);
  void add_reader(const SandboxRecord& sandbox);
  void attach_volumes(const SandboxRecord& sandbox);
  void release_volumes(const SandboxRecord& sandbox);
  void delete_volume(const VolumeRecord& volume);
  void join_budgets(const SandboxRecord& sandbox);
  void leave_budgets(const SandboxRecord& sandbox);
  void edit_usage(const SandboxRecord& sandbox, const std::function<void(StoredUsageRecord&)>& edit);
  std::string to_stored(const std::string& id, std::string record) const;
  std::string from_stored(const std::string& id, std::string stored) const;
  std::vector<SandboxRecord> sandboxes_where(const std::string& condition, const Database::Values& values);

  std::shared_ptr<Database> owned_database_;
  Database& database_ = *owned_database_;
  std::optional<Vault> vault_;
};

[[noreturn]] void no_such_volume(const std::string& id_or_name);

}  // namespace airlock::store
