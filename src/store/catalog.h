// All of Airlock's SQL is behind this class. Its calls block, and may come from any thread.
#pragma once

#include "store/database.h"
#include "store/records.h"

namespace airlock::store {

struct PageRequest {
  int64_t after = 0;
  size_t limit = 100;
  size_t enough_bytes = SIZE_MAX;  // A page of large items is shorter.
};

template <class Item>
struct Page {
  std::vector<Item> items;
  std::optional<int64_t> next;
};

// All must match. With no value, any value does.
using LabelFilter = std::vector<std::pair<std::string, std::optional<std::string>>>;

// A sandbox's place in the order in which its project's were made.
struct SandboxPosition {
  std::string id;
  int64_t cursor = 0;
};

struct SnapshotFilter {
  std::optional<std::string> sandbox;
  LabelFilter labels;
};

class Catalog {
 public:
  explicit Catalog(const Path& file);

  // Facts about this host, which belong to no project.
  std::optional<std::string> host_setting(const std::string& name);
  void set_host_setting(const std::string& name, const std::string& value);

  // Writes all that it holds at one moment to a new file.
  void copy_to(const Path& file);

  void save(const ProjectRecord& project);
  std::vector<ProjectRecord> all_projects();
  // Throws wrong_state, and says what is left, unless the project has nothing.
  void remove_project(const std::string& name);

  // Throws name_taken.
  void save(const SandboxRecord& sandbox);
  // Neither of these reads a record, whose policy can be large.
  std::optional<std::string> find_sandbox_id(const std::string& project, const std::string& id_or_name);
  std::vector<SandboxPosition> list_sandboxes(const std::string& project, int64_t after, size_t limit);

  // Those of every project, for a daemon that is starting.
  std::vector<SandboxRecord> all_sandboxes();
  void remove_sandbox(const std::string& project, const std::string& id);

  // Snapshots and templates share their names, so saving either throws name_taken.
  void save(const SnapshotRecord& snapshot);
  std::optional<SnapshotRecord> find_snapshot(const std::string& project, const std::string& id_or_name);
  Page<SnapshotRecord> list_snapshots(const std::string& project, const SnapshotFilter& filter,
                                      PageRequest page);
  std::vector<SnapshotRecord> all_snapshots();
  void remove_snapshot(const std::string& project, const std::string& id);

  // Requests are remembered for a day.
  std::optional<RequestRecord> find_request(const std::string& project, const std::string& key);
  // Returns the one that has this key: an earlier one, or else this.
  RequestRecord claim_request(const RequestRecord& request);
  void forget_request_for(const std::string& result);

  // Every project has the template 'base' among its own, although that record is the default project's.
  void save(const TemplateRecord& record);
  std::optional<TemplateRecord> find_template(const std::string& project, const std::string& name);
  Page<TemplateRecord> list_templates(const std::string& project, PageRequest page);
  std::vector<TemplateRecord> all_templates();
  bool remove_template(const std::string& project, const std::string& name);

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

 private:
  Database database_;
};

}  // namespace airlock::store
