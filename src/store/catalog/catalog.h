// All of Airlock's SQL is behind this class. Its calls block, and may come from any thread.
//
// Each call is one transaction, which stores a change together with its event. A record that is saved keeps
// the fields that a later release has written and this one does not know.
#pragma once

#include "model/event.h"
#include "store/catalog/footprints.h"
#include "store/host_settings.h"

namespace airlock::store {

// What can be told of a sandbox without reading its record, whose policy can be large.
struct SandboxStatus {
  std::string project;
  std::string id;
  SandboxState state = SandboxState::creating;
  int64_t cursor = 0;  // Its place in the order in which sandboxes were made.
};

class Catalog final : public HostSettings {
 public:
  explicit Catalog(const Path& file);

  std::optional<std::string> host_setting(const std::string& name) override;
  void set_host_setting(const std::string& name, const std::string& value) override;

  // Writes all that it holds at one moment to a new file.
  void copy_to(const Path& file);

  // Works out anew what each project uses. A daemon of 0.1.0 kept no such account, and may have changed the
  // catalog even after a newer program has migrated it.
  void recount_footprints();

  // Throws name_taken.
  void create_project(const ProjectRecord& project);
  // Raises the record's revision. Throws wrong_state if the stored one is not the one that was read.
  void update(ProjectRecord& project);
  std::vector<ProjectRecord> all_projects();
  // Throws wrong_state, and says what is left, unless the project has nothing.
  void remove_project(const std::string& name);

  // Takes the sandbox's name, its idempotency key and its share of the quota, or none of them. Throws
  // name_taken, idempotency_conflict, or what require_within_quota() does.
  void create_sandbox(const SandboxRecord& sandbox, const std::optional<RequestRecord>& request = {});
  // As for a project. It also throws name_taken.
  void update(SandboxRecord& sandbox, const std::optional<EventRecord>& event = {},
              QuotaCheck check = QuotaCheck::skip);
  std::optional<SandboxRecord> find_sandbox(const std::string& id);
  std::optional<std::string> find_sandbox_id(const std::string& project, const std::string& id_or_name);
  std::vector<SandboxStatus> list_sandboxes(const std::string& project, int64_t after, size_t limit);
  std::vector<SandboxStatus> all_sandbox_statuses();
  // For a suspended sandbox, which no daemon keeps in memory: when it is to be removed, if ever.
  void set_due_time(const std::string& id, std::optional<int64_t> time);
  std::vector<std::string> sandboxes_due_by(int64_t time);

  // Those of every project, for a daemon that is starting.
  std::vector<SandboxRecord> all_sandboxes();
  // The idempotency key of a sandbox that its client never got to keep may be used again.
  enum class RequestKey : uint8_t { keep, release };
  void remove_sandbox(const std::string& project, const std::string& id, RequestKey key = RequestKey::keep,
                      const std::optional<EventRecord>& event = {});

  // Snapshots and templates share their names, so saving either throws name_taken. It also checks the quota.
  void save(const SnapshotRecord& snapshot, const std::optional<EventRecord>& event = {});
  std::optional<SnapshotRecord> find_snapshot(const std::string& project, const std::string& id_or_name);
  Page<SnapshotRecord> list_snapshots(const std::string& project, const SnapshotFilter& filter,
                                      PageRequest page);
  std::vector<SnapshotRecord> all_snapshots();
  void remove_snapshot(const std::string& project, const std::string& id,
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
  // Does nothing if the key has been removed.
  void update(const KeyRecord& key);
  std::vector<KeyRecord> all_keys();
  // With no project, those of all.
  Page<KeyRecord> list_keys(const std::optional<std::string>& project, PageRequest page);
  void remove_key(const std::string& id);

  // Each project keeps its latest kKeptEvents.
  static constexpr int64_t kKeptEvents = 4096;
  void add_event(const EventRecord& event);
  // Oldest first.
  std::vector<EventRecord> all_events();

 private:
  void change_with_event(const std::optional<EventRecord>& event, const std::function<void()>& change);

  Database database_;
};

}  // namespace airlock::store
