#include "store/catalog/catalog.h"

#include "base/clock.h"
#include "base/random.h"
#include "store/catalog/migrations.h"
#include "store/catalog/rows.h"
#include "store/catalog/sqlite.h"

namespace airlock::store {
namespace {

using Values = Database::Values;

template <class Record>
std::vector<Record> all_of(Database& database, const std::optional<Vault>& vault, std::string_view table) {
  return records_in<Record>(database.query(fmt::format("SELECT record FROM {} ORDER BY seq", table)), vault);
}

// The owner of a template's footprint. Sandboxes, snapshots and volumes go by their ids, which have no space.
std::string template_owner(const std::string& name) { return "template " + name; }

int64_t oldest_remembered_request() { return now_ms() - Duration(24h).count(); }

// Call it in a transaction.
template <class Record>
void save_by_name(Database& database, const std::optional<Vault>& vault, std::string_view table,
                  const Record& record) {
  const auto old = database.query(fmt::format("SELECT record FROM {} WHERE project = ? AND name = ?", table),
                                  {record.project, record.name});
  database.query(
      fmt::format("INSERT INTO {0} (project, name, record) VALUES (?, ?, ?) ON CONFLICT (project, name) DO "
                  "UPDATE SET record = excluded.record, revision = {0}.revision + 1",
                  table),
      {record.project, record.name,
       old.empty() ? new_row(vault, record) : changed_row(vault, old[0].at(0), record)});
}

template <class Record>
std::optional<Record> find_by_name(Database& database, const std::optional<Vault>& vault,
                                   std::string_view table, const Values& project_and_name) {
  return first_record<Record>(
      database.query(fmt::format("SELECT record FROM {} WHERE project = ? AND name = ?", table),
                     project_and_name),
      vault);
}

bool remove_by_name(Database& database, std::string_view table, const Values& project_and_name) {
  const std::string sql = fmt::format("DELETE FROM {} WHERE project = ? AND name = ? RETURNING seq", table);
  return !database.query(sql, project_and_name).empty();
}

// The subject of an access change. No name has a space.
std::string secret_subject(const std::string& project, const std::string& name) {
  return fmt::format("secret {} {}", project, name);
}

}  // namespace

Catalog::Catalog(const Path& file) : Catalog(std::make_shared<SqliteDatabase>(file), std::nullopt) {}

Catalog::Catalog(std::shared_ptr<Database> database, std::optional<Vault> vault)
    : owned_database_(std::move(database)), vault_(std::move(vault)) {
  migrate(database_, is_shared() ? postgres_migrations() : sqlite_migrations());
}

std::optional<std::string> Catalog::host_setting(const std::string& name) {
  const auto rows = database_.query("SELECT value FROM host_settings WHERE name = ?", {name});
  if (rows.empty()) return std::nullopt;
  return rows[0].at(0);
}

void Catalog::set_host_setting(const std::string& name, const std::string& value) {
  database_.query(
      "INSERT INTO host_settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
      {name, value});
}

std::string Catalog::keep_first_setting(const std::string& name, const std::string& value) {
  database_.query("INSERT INTO host_settings VALUES (?, ?) ON CONFLICT (name) DO NOTHING", {name, value});
  return host_setting(name).value();
}

void Catalog::set_artifact_setting(const std::string& name, const std::string& artifact) {
  database_.transaction("settings", [&] {
    set_host_setting(name, artifact);
    keep_artifact("setting " + name, artifact);
  });
}

void Catalog::copy_to(const Path& file) { database_.query("VACUUM INTO ?", {file.native()}); }

void Catalog::change(const std::string& project, const std::optional<EventRecord>& event,
                     const std::function<void()>& work) {
  database_.transaction(project_subject(project), [&] {
    work();
    if (event) add_event(*event);
  });
}

void Catalog::add_event(EventRecord event) {
  change(event.project, {}, [&] {
    const auto last = database_.query(
        "SELECT position, cursor FROM events WHERE project = ? ORDER BY position DESC LIMIT 1",
        {event.project});
    const int64_t position = last.empty() ? 1 : integer_at(last[0], 0) + 1;
    if (is_shared()) event.follow(last.empty() ? 0 : integer_at(last[0], 1));
    database_.query("INSERT INTO events (project, position, cursor, record) VALUES (?, ?, ?, ?)",
                    {event.project, position, event.cursor, new_row(vault_, event)});
    if (position > kKeptEvents)
      database_.query("DELETE FROM events WHERE project = ? AND position = ?",
                      {event.project, position - kKeptEvents});
    webhooks().enqueue(event.project, {random_id("msg_"), event.type, event.at, event});
  });
}

std::vector<EventRecord> Catalog::all_events() {
  return records_in<EventRecord>(database_.query("SELECT record FROM events ORDER BY position"), vault_);
}

std::vector<EventRecord> Catalog::events_after(const std::string& project, int64_t cursor) {
  return records_in<EventRecord>(
      database_.query("SELECT record FROM events WHERE project = ? AND cursor > ? ORDER BY cursor",
                      {project, cursor}),
      vault_);
}

// Under the lock, revisions are in the order of their commits. They follow the time, so that none is given
// out again after a backup has been restored.
void Catalog::note_access_change(const std::string& subject) {
  if (!is_shared()) return;
  database_.transaction("access", [&] {
    database_.query(
        "INSERT INTO access_changes SELECT ?, greatest(max(revision) + 1, now_ms()) FROM access_changes ON "
        "CONFLICT (subject) DO UPDATE SET revision = excluded.revision",
        {subject});
  });
}

std::vector<AccessChange> Catalog::access_changes_after(int64_t revision) {
  std::vector<AccessChange> changes;
  for (const auto& row : database_.query(
           "SELECT subject, revision FROM access_changes WHERE revision > ? ORDER BY revision", {revision})) {
    auto words = split(row.at(0), ' ');
    words.resize(3);
    const auto kind = words[0] == "secret"    ? AccessChange::secret
                      : words[0] == "project" ? AccessChange::project
                                              : AccessChange::keys;
    changes.push_back({kind, std::string(words[1]), std::string(words[2]), integer_at(row, 1)});
  }
  return changes;
}

int64_t Catalog::access_revision() {
  return integer_at(database_.query("SELECT max(revision) FROM access_changes").at(0), 0);
}

void Catalog::keep_artifact(const std::string& holder, const std::string& artifact) {
  if (!is_shared()) return;
  database_.query(
      "WITH dropped AS (DELETE FROM artifact_uses WHERE holder = ? RETURNING artifact) UPDATE artifacts SET "
      "used_at = now_ms() WHERE id IN (SELECT artifact FROM dropped)",
      {holder});
  if (!artifact.empty()) database_.query("INSERT INTO artifact_uses VALUES (?, ?)", {holder, artifact});
}

void Catalog::rebuild_derived_rows() {
  database_.transaction("schema", [&] {
    database_.run_script("DELETE FROM footprints; DELETE FROM project_usage");
    const auto count = [&](const auto& record, const std::string& owner) {
      store_footprint(database_, record.project, owner, footprint_of(record), QuotaCheck::skip);
    };
    for (const auto& sandbox : all_sandboxes()) {
      count(sandbox, sandbox.id);
      add_reader(sandbox);
    }
    for (const auto& record : all_templates()) count(record, template_owner(record.name));
    for (const auto& volume : all_volumes()) count(volume, volume.id);
    for (const auto& snapshot : all_snapshots()) {
      count(snapshot, snapshot.id);
      if (snapshot.expires_at)
        database_.query("UPDATE snapshots SET due_at = ? WHERE id = ?", {*snapshot.expires_at, snapshot.id});
    }
  });
}

void Catalog::create_project(const ProjectRecord& project) {
  change(project.name, {}, [&] {
    save_unique(database_, "project", project.name, "INSERT INTO projects (name, record) VALUES (?, ?)",
                {project.name, new_row(vault_, project)});
    note_access_change(project_subject(project.name));
  });
}

void Catalog::update(ProjectRecord& project) {
  change(project.name, {}, [&] {
    const auto old = database_.query("SELECT record FROM projects WHERE name = ? AND revision = ?",
                                     {project.name, project.revision});
    if (old.empty())
      fail(Code::wrong_state,
           "the project {} was changed or removed by another writer of the catalog: try again",
           quote(project.name));
    database_.query("UPDATE projects SET record = ?, revision = revision + 1 WHERE name = ?",
                    {changed_row(vault_, old[0].at(0), project), project.name});
    note_access_change(project_subject(project.name));
  });
  ++project.revision;
}

std::vector<ProjectRecord> Catalog::all_projects() {
  std::vector<ProjectRecord> projects;
  for (const auto& row : database_.query("SELECT record, revision FROM projects ORDER BY name"))
    projects.emplace_back(decode<ProjectRecord>(open_row<ProjectRecord>(vault_, row.at(0)))).revision =
        integer_at(row, 1);
  return projects;
}

void Catalog::remove_project(const std::string& name) {
  change(name, {}, [&] {
    std::vector<std::string> left;
    for (const std::string table :
         {"sandboxes", "snapshots", "templates", "volumes", "secrets", "policies", "webhooks", "api_keys"}) {
      if (!database_.query("SELECT 1 FROM " + table + " WHERE project = ? LIMIT 1", {name}).empty())
        left.push_back(table == "api_keys" ? "keys" : table);
    }
    if (!left.empty())
      fail(Code::wrong_state, "the project {} still has {}: remove those first", quote(name),
           join(left, ", "));
    database_.query("DELETE FROM requests WHERE project = ?", {name});
    database_.query("DELETE FROM events WHERE project = ?", {name});
    database_.query("DELETE FROM budgets WHERE project = ?", {name});
    database_.query("DELETE FROM builds WHERE project = ?", {name});
    database_.query("DELETE FROM usage_records WHERE project = ?", {name});
    database_.query("DELETE FROM projects WHERE name = ?", {name});
    note_access_change(project_subject(name));
  });
}

void Catalog::save(const SnapshotRecord& snapshot, const std::optional<EventRecord>& event,
                   const std::optional<std::string>& host) {
  change(snapshot.project, event, [&] {
    if (snapshot.name && find_template(snapshot.project, *snapshot.name))
      fail(Code::name_taken, "there is already a template named {}: choose another name",
           quote(*snapshot.name));
    if (snapshot.is_checkpoint) {
      const auto status = find_status({}, snapshot.sandbox.value());
      if (!status || status->host != host)
        fail(Code::sandbox_not_found, "sandbox {} has been removed, or has left this host",
             *snapshot.sandbox);
    }
    save_unique(database_, "snapshot", snapshot.name,
                "INSERT INTO snapshots (project, id, name, sandbox, record, due_at, is_checkpoint) VALUES "
                "(?, ?, ?, ?, ?, ?, ?)",
                {snapshot.project, snapshot.id, nullable(snapshot.name), nullable(snapshot.sandbox),
                 new_row(vault_, snapshot), nullable(snapshot.expires_at), int64_t{snapshot.is_checkpoint}});
    store_footprint(database_, snapshot.project, snapshot.id, footprint_of(snapshot), QuotaCheck::enforce);
    keep_artifact(snapshot.id, snapshot.id);
  });
}

std::optional<SnapshotRecord> Catalog::find_snapshot(const std::string& project,
                                                     const std::string& id_or_name) {
  return first_record<SnapshotRecord>(
      database_.query("SELECT record FROM snapshots WHERE project = ?1 AND (id = ?2 OR name = ?2)",
                      {project, id_or_name}),
      vault_);
}

Page<SnapshotRecord> Catalog::list_snapshots(const std::string& project, const SnapshotFilter& filter,
                                             PageRequest page) {
  std::string condition = "project = ?";
  Values values{project};
  if (filter.sandbox) {
    condition += " AND sandbox = ?";
    values.emplace_back(*filter.sandbox);
  }
  add_labels(database_, filter.labels, condition, values);
  return page_of<SnapshotRecord>(database_, vault_, "snapshots", condition, values, page);
}

std::vector<SnapshotRecord> Catalog::all_snapshots() {
  return all_of<SnapshotRecord>(database_, vault_, "snapshots");
}

std::vector<DueSnapshot> Catalog::snapshots_due_by(int64_t time) {
  std::vector<DueSnapshot> due;
  for (const auto& row :
       database_.query("SELECT project, id, due_at FROM snapshots WHERE due_at <= ?", {time}))
    due.push_back({row.at(0), row.at(1), integer_at(row, 2)});
  return due;
}

std::optional<SnapshotRecord> Catalog::latest_snapshot_of(const std::string& sandbox) {
  return first_record<SnapshotRecord>(
      database_.query("SELECT record FROM snapshots WHERE sandbox = ? ORDER BY seq DESC LIMIT 1", {sandbox}),
      vault_);
}

void Catalog::remove_snapshot(const std::string& project, const std::string& id,
                              const std::optional<EventRecord>& event) {
  change(project, event, [&] {
    if (database_.query("DELETE FROM snapshots WHERE project = ? AND id = ? RETURNING seq", {project, id})
            .empty())
      fail(Code::snapshot_not_found, "the snapshot {} has been removed", id);
    remove_footprint(database_, project, id);
    keep_artifact(id, "");
  });
}

Page<VolumeRecord> Catalog::list_volumes(const std::string& project, PageRequest page) {
  return page_of<VolumeRecord>(database_, vault_, "volumes", "project = ?", {project}, page);
}

std::vector<VolumeRecord> Catalog::all_volumes() {
  return all_of<VolumeRecord>(database_, vault_, "volumes");
}

std::optional<RequestRecord> Catalog::find_request(const std::string& project, const std::string& key) {
  return first_record<RequestRecord>(
      database_.query("SELECT record FROM requests WHERE project = ? AND key = ? AND created_at >= ?",
                      {project, key, oldest_remembered_request()}),
      vault_);
}

RequestRecord Catalog::claim_request(const RequestRecord& request) {
  std::optional<RequestRecord> earlier;
  change(request.project, {}, [&] {
    earlier = find_request(request.project, request.key);
    if (earlier) return;
    database_.query("DELETE FROM requests WHERE project = ? AND created_at < ?",
                    {request.project, oldest_remembered_request()});
    database_.query(
        "INSERT INTO requests VALUES (?, ?, ?, ?, ?)",
        {request.project, request.key, request.result, request.created_at, new_row(vault_, request)});
  });
  return earlier.value_or(request);
}

void Catalog::keep_layers(const TemplateRecord& record) {
  const std::string holder = record.project + " " + template_owner(record.name);
  keep_artifact(holder, record.image_artifact);
  for (size_t i = 0; i + 1 < kMostLayers; ++i)
    keep_artifact(fmt::format("{} {}", holder, i + 1),
                  i < record.upper_artifacts.size() ? record.upper_artifacts[i] : "");
}

void Catalog::save(const TemplateRecord& record, const std::optional<EventRecord>& event) {
  change(record.project, event, [&] {
    if (!find_template(record.project, record.name) && find_snapshot(record.project, record.name))
      fail(Code::name_taken, "there is already a snapshot named {}: choose another name", quote(record.name));
    save_by_name(database_, vault_, "templates", record);
    keep_layers(record);
    store_footprint(database_, record.project, template_owner(record.name), footprint_of(record),
                    QuotaCheck::enforce);
  });
}

std::optional<TemplateRecord> Catalog::find_template(const std::string& project, const std::string& name) {
  return find_by_name<TemplateRecord>(database_, vault_, "templates",
                                      {name == kBaseTemplate ? kDefaultProject : project, name});
}

Page<TemplateRecord> Catalog::list_templates(const std::string& project, PageRequest page) {
  return page_of<TemplateRecord>(database_, vault_, "templates", "(project = ? OR name = ?)",
                                 {project, kBaseTemplate}, page);
}

std::vector<TemplateRecord> Catalog::all_templates() {
  return all_of<TemplateRecord>(database_, vault_, "templates");
}

void Catalog::remove_template(const std::string& project, const std::string& name, const EventRecord& event) {
  change(project, event, [&] {
    if (!remove_by_name(database_, "templates", {project, name}))
      fail(Code::template_not_found, "there is no template {}: airlock template ls shows those that exist",
           quote(name));
    remove_footprint(database_, project, template_owner(name));
    keep_layers({.project = project, .name = name});
  });
}

void Catalog::write_secret(const SecretRecord& secret) {
  save_by_name(database_, vault_, "secrets", secret);
  database_.query(
      "UPDATE secrets SET due_at = ? WHERE project = ? AND name = ?",
      {nullable(secret.renewal ? secret.renewal->due_at : std::nullopt), secret.project, secret.name});
}

void Catalog::save(const SecretRecord& secret) {
  change(secret.project, {}, [&] {
    write_secret(secret);
    note_access_change(secret_subject(secret.project, secret.name));
  });
}

std::optional<SecretRecord> Catalog::edit_secret(const std::string& project, const std::string& name,
                                                 Audience audience,
                                                 const std::function<bool(SecretRecord&)>& edit) {
  std::optional<SecretRecord> secret;
  change(project, {}, [&] {
    secret = find_secret(project, name);
    if (secret && !edit(*secret)) secret.reset();
    if (secret) audience == Audience::gateways ? save(*secret) : write_secret(*secret);
  });
  return secret;
}

std::vector<SecretRecord> Catalog::secrets_due_first(size_t limit) {
  return records_in<SecretRecord>(
      database_.query("SELECT record FROM secrets WHERE due_at IS NOT NULL ORDER BY due_at LIMIT ?",
                      {static_cast<int64_t>(limit)}),
      vault_);
}

std::optional<SecretRecord> Catalog::find_secret(const std::string& project, const std::string& name) {
  return find_by_name<SecretRecord>(database_, vault_, "secrets", {project, name});
}

Page<SecretRecord> Catalog::list_secrets(const std::string& project, PageRequest page) {
  return page_of<SecretRecord>(database_, vault_, "secrets", "project = ?", {project}, page);
}

bool Catalog::remove_secret(const std::string& project, const std::string& name) {
  bool was_there = false;
  change(project, {}, [&] {
    was_there = remove_by_name(database_, "secrets", {project, name});
    if (was_there) note_access_change(secret_subject(project, name));
  });
  return was_there;
}

std::vector<SecretRecord> Catalog::all_secrets() {
  return all_of<SecretRecord>(database_, vault_, "secrets");
}

void Catalog::save(const PolicyRecord& policy) {
  change(policy.project, {}, [&] { save_by_name(database_, vault_, "policies", policy); });
}

std::optional<PolicyRecord> Catalog::find_policy(const std::string& project, const std::string& name) {
  return find_by_name<PolicyRecord>(database_, vault_, "policies", {project, name});
}

Page<PolicyRecord> Catalog::list_policies(const std::string& project, PageRequest page) {
  return page_of<PolicyRecord>(database_, vault_, "policies", "project = ?", {project}, page);
}

bool Catalog::remove_policy(const std::string& project, const std::string& name) {
  bool was_there = false;
  change(project, {}, [&] { was_there = remove_by_name(database_, "policies", {project, name}); });
  return was_there;
}

}  // namespace airlock::store
